import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";

const MOST_BYTES = Number(process.env.VARVE_CACHE_MB ?? 10_000) * 2 ** 20;
/** A file that was asked for this recently may be in some process's running query. */
const IN_USE_MS = 15 * 60_000;

/** Local copies of remote objects, each under a name that fixes its content, so that none is ever out of date. */
export class Cache {
  readonly #root: string;
  #bytesSinceTrim = 0;

  constructor(root: string) {
    this.#root = root;
  }

  find(name: string): string | undefined {
    const path = join(this.#root, name);
    const found = fs.statSync(path, { throwIfNoEntry: false });
    if (found && Date.now() - found.mtimeMs > IN_USE_MS / 10) fs.utimesSync(path, new Date(), new Date());
    return found && path;
  }

  async add(name: string, write: (path: string) => Promise<void>): Promise<string> {
    const path = join(this.#root, name);
    const partial = `${path}.${randomUUID()}`;
    fs.mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      await write(partial);
      this.#bytesSinceTrim += fs.statSync(partial).size;
      fs.renameSync(partial, path);
    } finally {
      fs.rmSync(partial, { force: true });
    }
    if (this.#bytesSinceTrim > MOST_BYTES / 20) this.trim();
    return path;
  }

  /** Drops the files that were used longest ago, down to the limit. */
  trim(): void {
    if (this.#bytesSinceTrim === 0) return;
    this.#bytesSinceTrim = 0;
    const files = fs
      .readdirSync(this.#root, { recursive: true, encoding: "utf8" })
      .map((name) => ({
        path: join(this.#root, name),
        stat: fs.statSync(join(this.#root, name), { throwIfNoEntry: false }),
      }))
      .flatMap(({ path, stat }) => (stat?.isFile() ? { path, size: stat.size, usedAt: stat.mtimeMs } : []))
      .sort((a, b) => b.usedAt - a.usedAt);
    let kept = 0;
    for (const { path, size, usedAt } of files) {
      kept += size;
      if (kept > MOST_BYTES && Date.now() - usedAt > IN_USE_MS) fs.rmSync(path, { force: true });
    }
  }
}
