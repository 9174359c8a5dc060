// Leaves no process and no temporary folder behind, however a benchmark ends.
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";

const children = new Set();
const folders = [];

process.on("exit", () => {
  for (const child of children) child.kill();
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});
// By default a signal ends Node with no "exit" event.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(128 + constants.signals[signal]));

/** Returns `child`, which is now ended at exit if it still runs. */
export function owned(child) {
  children.add(child);
  return child.on("exit", () => children.delete(child));
}

/** A new empty folder, removed at exit. */
export function scratch() {
  folders.push(mkdtempSync(join(tmpdir(), "varve-bench-")));
  return folders.at(-1);
}
