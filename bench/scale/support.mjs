import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratch, varve } from "../support/measure.mjs";
import { makePlainLake } from "../support/plain-lake.mjs";

/** A new raw lake. Making a large one takes minutes, so one that is `kept` is linked to, which costs nothing. */
export async function rawLake(name, kept, options) {
  const lake = join(scratch(), "lake");
  const original = kept ? join(kept, name) : lake;
  if (!existsSync(original)) {
    rmSync(`${original}.part`, { recursive: true, force: true });
    await makePlainLake(`${original}.part`, options);
    renameSync(`${original}.part`, original);
  }
  if (kept) execFileSync("cp", ["-al", original, lake]);
  return lake;
}

/** Writes files beside each other, and gives the path of their `varve.yaml`. */
export function project(files, folder = scratch()) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return join(folder, "varve.yaml");
}

export const ask = async (lake, sql) =>
  JSON.parse((await varve("query", "--lake", lake, "--format", "json", sql)).stdout)[0];

export function expectEqual(what, found, expected) {
  if (found !== expected) throw new Error(`${what}: found ${found}, expected ${expected}.`);
}

/** `{ "build, s": 1.2, "build, MB": 300 }`. */
export const cellsOf = (name, { seconds, peakMb }) => ({
  [`${name}, s`]: seconds,
  [`${name}, MB`]: Math.round(peakMb),
});
