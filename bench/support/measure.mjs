// Measures whole processes, start-up included, by the kernel's accounting.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { owned } from "./cleanup.mjs";

export { scratch } from "./cleanup.mjs";
export { printTable } from "./table.mjs";

const RUSAGE = fileURLToPath(new URL("rusage.py", import.meta.url));
const VARVE = fileURLToPath(new URL("../../cli/varve.cjs", import.meta.url));
const TAIL_CHARACTERS = 3000;
const POLL_MS = 50;

function launch(command, args, { env, cwd }) {
  const options = { cwd, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe", "pipe"] };
  const child = owned(spawn("python3", ["-I", "-S", RUSAGE, command, ...args.map(String)], options));
  const ended = Promise.all([once(child, "close"), ...child.stdio.slice(1).map(text)]).then(
    ([[status], stdout, stderr, report]) => ({ status, stdout, stderr, usage: JSON.parse(report || "{}") }),
  );
  return { child, ended };
}

// The arguments stay out of the message, because an RPC URL can hold a key.
const failure = (command, { status, stdout, stderr }) =>
  new Error(`${command} exited with status ${status}:\n${(stderr.trim() || stdout).slice(-TAIL_CHARACTERS)}`);

/**
 * Runs a command to its end and returns `{ seconds, cpuSeconds, peakMb, stdout }`. `env` adds to this process's own.
 * CPU is summed over the command and the children that it waited for; the peak is that of the largest of them.
 */
export async function measure(command, args, options = {}) {
  const outcome = await launch(command, args, options).ended;
  if (outcome.status !== 0) throw failure(command, outcome);
  return { ...outcome.usage, stdout: outcome.stdout };
}

/**
 * `measure` for a command that never exits. The clock stops once `done()` is true; then `settle()` runs, while the
 * command is still up, and the command is ended.
 */
export async function measureUntil(command, args, { done, settle, timeoutSeconds = 3600, ...options }) {
  const { child, ended } = launch(command, args, options);
  const deadline = performance.now() + timeoutSeconds * 1000;
  try {
    while (!(await done())) {
      const early = await Promise.race([ended, sleep(POLL_MS)]);
      if (early) throw failure(command, early);
      if (performance.now() > deadline) throw new Error(`${command} was not done after ${timeoutSeconds} s.`);
    }
    child.kill("SIGUSR1");
    await settle?.();
  } finally {
    child.kill();
  }
  const { usage, stdout } = await ended;
  return { ...usage, stdout };
}

/** Measures this checkout's command line: `varve("status", "--json")`. */
export const varve = (...args) => measure(process.execPath, [VARVE, ...args]);

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}
