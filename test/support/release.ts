// Other releases of varve, to run beside this one.
import { execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { cacheDirectory } from "../../lib/local/machine.ts";
import { folder, ROOT, startNode } from "./cli.ts";

/** Each commit that released a stored format. Add one with every release that changes any. */
export const RELEASES = ["9d08149"];

/** A shallow clone or an archive has no history. */
export function hasCommit(commit: string) {
  try {
    return Boolean(execFileSync("git", ["rev-parse", "--verify", "-q", `${commit}^{commit}`], { cwd: ROOT }));
  } catch {
    return false;
  }
}

function commandLineAt(home: string) {
  const start = (args: (string | number)[], cwd: string) => startNode(join(home, "cli/varve.cjs"), args, { cwd });
  async function varve(args: (string | number)[], cwd: string) {
    const running = start(args, cwd);
    await running.succeeds();
    return running;
  }
  return { start, varve };
}

/** A commit with its own dependencies, built once into varve's cache. */
export function release(commit: string) {
  const home = join(cacheDirectory(), `release-${commit}`);
  if (!existsSync(home)) {
    mkdirSync(cacheDirectory(), { recursive: true });
    const staging = mkdtempSync(`${home}-`);
    execFileSync("git", ["archive", "-o", join(staging, "source.tar"), commit], { cwd: ROOT });
    execFileSync("tar", ["-xf", "source.tar"], { cwd: staging });
    execFileSync("npm", ["ci", "--no-audit", "--no-fund"], { cwd: staging, stdio: "pipe" });
    renameSync(staging, home);
  }
  return commandLineAt(home);
}

/** This build, with some of its compiled text replaced: `{ "schemas/dataset.js": [[old, new]] }`. */
export function patched(changes: Record<string, [string, string][]>) {
  const home = folder();
  for (const name of ["dist", "models", "migrations", "package.json", "cli/varve.cjs"])
    cpSync(join(ROOT, name), join(home, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(home, "node_modules"));
  for (const [name, pairs] of Object.entries(changes)) {
    const path = join(home, "dist", name);
    for (const [old, replacement] of pairs) {
      const text = readFileSync(path, "utf8");
      expect(text).toContain(old);
      writeFileSync(path, text.replace(old, replacement));
    }
  }
  return commandLineAt(home);
}
