import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../lib/errors.ts";

const MOST_BYTES = 64 * 2 ** 20;

function readBytes(path: string): Buffer {
  try {
    if (statSync(path).size <= MOST_BYTES) return readFileSync(path);
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new UsageError(`There is no file ${path}. Check the path.`);
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}.`);
  }
  throw new UsageError(`${path} is over ${MOST_BYTES / 2 ** 20} MB, which is the limit.`);
}

/** A file that the user wrote: UTF-8, with or without a byte-order mark. */
export function readText(path: string): string {
  const bytes = readBytes(path);
  // UTF-16 with no mark is valid UTF-8, full of NUL.
  if (!isUtf8(bytes) || bytes.includes(0)) throw new UsageError(`${path} is not UTF-8 text. Save it as UTF-8.`);
  return new TextDecoder().decode(bytes);
}
