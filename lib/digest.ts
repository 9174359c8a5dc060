import { createHash, hash } from "node:crypto";
import { createReadStream } from "node:fs";

/** A short fingerprint of plain data. */
export const digest = (value: unknown): string => hash("sha256", JSON.stringify(value)).slice(0, 16);

export async function sha256OfFile(path: string): Promise<string> {
  const hasher = createHash("sha256");
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 18 })) hasher.update(chunk);
  return hasher.digest("hex");
}
