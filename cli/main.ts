import { setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { codeOf } from "../lib/errors.ts";
import { packagePath } from "../lib/package.ts";
import { printableLines } from "../lib/table.ts";
import { Context } from "./context.ts";
import { describeFailure } from "./failures.ts";
import { program } from "./program.ts";

const stop = new AbortController();
setMaxListeners(0, stop.signal);
// The first signal lets every stage flush. A second one does not wait, which is safe too, as any crash is.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  process.on(signal, () => (stop.signal.aborted ? process.kill(process.pid, "SIGKILL") : stop.abort()));
}
// The reader of a pipe has seen enough.
process.stdout.on("error", () => stop.abort());

async function perform(name: string, flags: object, argument?: string): Promise<void> {
  // These stay up, keep little and discard much. Left alone, V8 lets the heap grow to several times what is kept.
  if (["run", "gate", "sink"].includes(name)) setFlagsFromString("--heap-growing-percent=30");
  const context =
    name === "init" || name === "demo"
      ? new Context(flags, undefined, stop.signal)
      : await Context.load(flags, stop.signal);
  try {
    const stores = ["run", "sink", "project"].includes(name);
    if (stores || name === "follow" || name === "gate")
      await (await import("./watching.ts")).watchServices(context, stores);
    await (await import(`./commands/${name}.js`)).default(context, flags, argument);
  } finally {
    await context.close();
  }
}

function fail(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode && 2;
  if (codeOf(error) === "EPIPE") return 0;
  const { message, exitCode } = describeFailure(error);
  process.stderr.write(`${process.stderr.isTTY ? "\r\x1b[K" : ""}varve: ${printableLines(message)}\n`);
  return exitCode;
}

process.on("uncaughtException", (error) => process.exit(fail(error)));
const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
const exitCode = await program(version, perform)
  .parseAsync()
  .then(() => 0, fail);
// Timers that a library left behind must not keep a finished command alive.
process.stdout.write("", () => process.stderr.write("", () => process.exit(exitCode)));
