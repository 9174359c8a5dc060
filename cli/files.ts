import { isUtf8 } from "node:buffer";
import { closeSync, openSync, readSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../lib/errors.ts";

const MOST_MB = 64;

const tooLarge = (name: string, mostMb: number): UsageError =>
  new UsageError(`${name} is over ${mostMb} MB, which is the limit.`);

/** UTF-8, with or without a byte-order mark. */
function textOf(chunks: Buffer[], name: string): string {
  const bytes = Buffer.concat(chunks);
  // UTF-16 with no mark is valid UTF-8, full of NUL.
  if (!isUtf8(bytes) || bytes.includes(0)) throw new UsageError(`${name} is not UTF-8 text. Save it as UTF-8.`);
  return new TextDecoder().decode(bytes);
}

function* chunksOf(path: string): Generator<Buffer> {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, "r");
    const buffer = Buffer.allocUnsafe(1 << 16);
    for (let bytes = readSync(descriptor, buffer); bytes > 0; bytes = readSync(descriptor, buffer))
      yield Buffer.from(buffer.subarray(0, bytes));
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new UsageError(`There is no file ${path}. Check the path.`);
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}.`);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** A file that the user wrote. Its bytes are counted as they come, since a pipe has no size and may have no end. */
export function readText(path: string): string {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for (const chunk of chunksOf(path)) {
    bytes += chunk.length;
    if (bytes > MOST_MB * 2 ** 20) throw tooLarge(path, MOST_MB);
    chunks.push(chunk);
  }
  return textOf(chunks, path);
}

export async function readStdin(name: string, mostMb: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin) {
    bytes += chunk.length;
    if (bytes > mostMb * 2 ** 20) throw tooLarge(name, mostMb);
    chunks.push(chunk);
  }
  return textOf(chunks, name);
}
