import { chmod } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { VarveError } from "../errors.ts";
import { freePort, isExecutable, isListening, LOOPBACK } from "./machine.ts";
import { type LocalServer, type ServerOptions, startServer } from "./server.ts";

const PACKAGE = `@foundry-rs/anvil-${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;

function findBinary(): string | undefined {
  try {
    // Resolved from the wrapper package, whose dependency it is: not every package manager hoists it to varve's level.
    const wrapper = createRequire(import.meta.url).resolve("@foundry-rs/anvil/package.json");
    return createRequire(wrapper).resolve(`${PACKAGE}/bin/anvil${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    return undefined;
  }
}

export const canRunAnvil = (): boolean => findBinary() !== undefined;

/** Starts Foundry's local EVM node, with `args` added to its command line. */
export async function startAnvil(args: readonly string[] = [], options: ServerOptions = {}): Promise<LocalServer> {
  const program = findBinary();
  if (!program) {
    throw new VarveError(
      `A local chain needs anvil, but the optional package ${PACKAGE} is not installed. ` +
        "Run `npm install --include=optional`; there are builds for Linux, macOS and Windows.",
    );
  }
  // Both packages name a command "anvil", and npm may mark only one of the two files as executable.
  if (!isExecutable(program)) await chmod(program, 0o755);

  return startServer("anvil", options, async (directory) => {
    const port = await freePort();
    const storage = ["--state", join(directory, "state.json"), "--cache-path", join(directory, "cache")];
    return {
      program,
      args: ["--host", LOOPBACK, "--port", String(port), "--quiet", ...storage, ...args],
      signal: "SIGTERM", // The chain is in memory, and this has anvil save it.
      url: `http://${LOOPBACK}:${port}`,
      isReady: () => isListening(port),
    };
  });
}
