import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { ask, folder, ROOT, varve } from "./support/cli.ts";
import { CONTENTS, contentsOf, servedChain } from "./support/served-chain.ts";

describe.runIf(process.platform === "linux")("a lake's disk", async () => {
  const node = await servedChain(25);
  const COMMANDS = {
    backfill: ["backfill", "--blocks", "0:25", "--rpc", node.url],
    run: ["run", "--from", "0", "--until", "24", "--rpc", node.url],
  };

  /** Runs varve through a program that limits it. */
  async function under(limiter: string[], args: string[]) {
    const child = spawn("env", [...limiter, process.execPath, join(ROOT, "cli/varve.cjs"), ...args], {
      cwd: folder(),
      env: { ...process.env, LOG_LEVEL: "warn" },
    });
    const [[code], stderr] = await Promise.all([once(child, "close"), text(child.stderr)]);
    return { code, stderr };
  }

  test.concurrent("that cannot be written is said in one line", async () => {
    const lake = folder();
    chmodSync(lake, 0o555);
    const heedingModes = process.getuid!() === 0 ? ["setpriv", "--bounding-set=-dac_override"] : [];
    const { code, stderr } = await under(heedingModes, [...COMMANDS.backfill, "--lake", lake]);
    expect(stderr).toMatch(/^varve: .*right to write.*--lake\.\n$/);
    expect(code).toBe(1);
  });

  // A limit on the size of files stands in for a full disk, which only root could make.
  test.concurrent.each([
    ["backfill", 4000],
    ["run", 4000],
  ] as const)("that fills under %s at %i bytes is said in one line, and loses nothing", async (command, bytes) => {
    const lake = folder();
    const args = [...COMMANDS[command], "--raw-only", "--lake", lake];
    const { code, stderr } = await under(["prlimit", `--fsize=${bytes}`], args);
    expect(stderr).toMatch(/^varve: .*The disk is full.*\n$/);
    expect(code).toBe(1);
    await varve(args);
    expect(await ask(lake, CONTENTS)).toEqual([contentsOf(node.chain, 24)]);
  });
});
