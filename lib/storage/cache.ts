import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { UsageError } from "../errors.ts";
import { cacheDirectory } from "../local/machine.ts";

const DEFAULT_MB = 10_000;
/** The least that a file takes on disk. Most records are smaller. */
const BLOCK_BYTES = 4096;
/** A trim walks the whole cache, which is not worth doing for less. */
const LEAST_TRIM_BYTES = 16 * 2 ** 20;
/** A file that was asked for this recently may be in some process's running query. */
const IN_USE_MS = 15 * 60_000;

/** The user's cache directory, or a temporary one where the home is read-only, as in many containers. */
export function cacheRoot(): string {
  try {
    fs.mkdirSync(cacheDirectory(), { recursive: true });
    fs.accessSync(cacheDirectory(), fs.constants.W_OK);
    return cacheDirectory();
  } catch {
    const user = process.getuid?.() ?? 0;
    const root = join(tmpdir(), `varve-cache-${user}`);
    fs.mkdirSync(root, { recursive: true, mode: 0o700 });
    // What is cached is trusted, so another user's folder of this name will not do.
    return fs.lstatSync(root).uid === user ? root : fs.mkdtempSync(`${root}-`);
  }
}

const sizeOf = ({ size }: fs.Stats): number => Math.max(size, BLOCK_BYTES);

/** Local copies of remote objects, each under a name that fixes its content, so that none is ever out of date. */
export class Cache {
  readonly #root: string;
  readonly #mostBytes = Number(process.env.VARVE_CACHE_MB || DEFAULT_MB) * 2 ** 20;
  #bytesSinceTrim = 0;

  constructor(root: string) {
    if (!(this.#mostBytes >= 0)) throw new UsageError("VARVE_CACHE_MB must be a number of megabytes.");
    this.#root = root;
  }

  find(name: string): string | undefined {
    const path = join(this.#root, name);
    const found = fs.statSync(path, { throwIfNoEntry: false });
    // Copies are not flushed, so a power cut can leave an empty one.
    if (!found?.size) return undefined;
    if (Date.now() - found.mtimeMs > IN_USE_MS / 10) fs.utimesSync(path, new Date(), new Date());
    return path;
  }

  async add(name: string, write: (path: string) => Promise<void>): Promise<string> {
    const path = join(this.#root, name);
    const partial = `${path}.${randomUUID()}`;
    fs.mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      await write(partial);
      this.#bytesSinceTrim += sizeOf(fs.statSync(partial));
      fs.renameSync(partial, path);
    } finally {
      fs.rmSync(partial, { force: true });
    }
    if (this.#bytesSinceTrim > Math.max(this.#mostBytes / 20, LEAST_TRIM_BYTES)) this.#trim();
    return path;
  }

  /** Drops the files that were used longest ago, down to the limit. */
  #trim(): void {
    this.#bytesSinceTrim = 0;
    const files = fs
      .readdirSync(this.#root, { recursive: true, encoding: "utf8" })
      .map((name) => ({
        path: join(this.#root, name),
        stat: fs.statSync(join(this.#root, name), { throwIfNoEntry: false }),
      }))
      .flatMap(({ path, stat }) => (stat?.isFile() ? { path, size: sizeOf(stat), usedAt: stat.mtimeMs } : []))
      .sort((a, b) => b.usedAt - a.usedAt);
    let kept = 0;
    for (const { path, size, usedAt } of files) {
      kept += size;
      if (kept > this.#mostBytes && Date.now() - usedAt > IN_USE_MS) fs.rmSync(path, { force: true });
    }
  }

  close(): void {
    if (this.#bytesSinceTrim > 0) this.#trim();
  }
}
