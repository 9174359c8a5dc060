import { createHash } from "node:crypto";
import { createReadStream, readFileSync, statSync } from "node:fs";

/** Below this, one read costs less than a stream's trips to the thread pool. */
const SMALL_FILE_BYTES = 1 << 17;

export async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  if (statSync(path).size <= SMALL_FILE_BYTES) yield readFileSync(path);
  else yield* createReadStream(path, { highWaterMark: 2 * SMALL_FILE_BYTES });
}

export async function sha256OfFile(path: string): Promise<string> {
  const hasher = createHash("sha256");
  for await (const chunk of chunksOf(path)) hasher.update(chunk);
  return hasher.digest("hex");
}
