import { readFileSync, statSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../lib/errors.ts";

const MOST_BYTES = 64 * 2 ** 20;

/** A file that the user wrote: UTF-8, with or without a byte-order mark. */
export function readText(path: string): string {
  try {
    if (statSync(path).size > MOST_BYTES)
      throw new UsageError(`${path} is over ${MOST_BYTES / 2 ** 20} MB, which is the limit.`);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    if (error instanceof UsageError) throw error;
    if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new UsageError(`${path} is not UTF-8 text. Save it as UTF-8.`);
    throw new UsageError(
      codeOf(error) === "ENOENT"
        ? `There is no file ${path}. Check the path.`
        : `Cannot read ${path}: ${messageOf(error)}.`,
    );
  }
}
