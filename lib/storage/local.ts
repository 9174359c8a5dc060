import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf, UsageError } from "../errors.ts";
import { Scratch } from "./scratch.ts";
import { isLitter, type Listed, type Storage } from "./storage.ts";

const fsync = promisify(fs.fsync);

async function flush(path: string): Promise<void> {
  const descriptor = fs.openSync(path, "r");
  await fsync(descriptor).finally(() => fs.closeSync(descriptor));
}

/** Runs a step whose failure with one of `codes` is an ordinary outcome. */
function unless<Value>(codes: string[], step: () => Value): Value | undefined {
  try {
    return step();
  } catch (error) {
    if (!codes.includes(codeOf(error) as string)) throw error;
    return undefined;
  }
}

/** A directory. Hard links give both the atomic "create if absent" and copies that cost nothing. */
export class LocalStorage implements Storage {
  readonly location: string;
  readonly scratchRoot: string;
  readonly #scratch: Scratch;

  constructor(location: string) {
    // One letter before a colon is a Windows drive.
    if (/^\w{2,}:\//.test(location)) throw new UsageError("--lake takes a directory or an s3://bucket/prefix URL.");
    this.location = resolve(location);
    this.scratchRoot = join(this.location, "_tmp");
    this.#scratch = new Scratch(this.scratchRoot);
  }

  #entries(folder: string): fs.Dirent[] {
    return unless(["ENOENT"], () => fs.readdirSync(join(this.location, folder), { withFileTypes: true })) ?? [];
  }

  #walk(folder: string, start = ""): Listed[] {
    return this.#entries(folder)
      .filter(({ name }) => name.startsWith(start) && !isLitter(name))
      .flatMap((entry) => (entry.isDirectory() ? this.#walk(`${folder}${entry.name}/`) : { key: folder + entry.name }));
  }

  /** Runs `put`, which adds an entry to `folder`, and makes that entry and any new folders durable. */
  async #putInto<Value>(folder: string, put: () => Value): Promise<Value> {
    for (let attempt = 0; ; attempt++) {
      try {
        const firstMade = fs.mkdirSync(folder, { recursive: true });
        const outcome = put();
        const changed = [folder];
        while (firstMade && changed.at(-1)!.length >= firstMade.length) changed.push(dirname(changed.at(-1)!));
        await Promise.all(changed.map(flush));
        return outcome;
      } catch (error) {
        // Another writer may remove the folder, while it is empty, between the two steps.
        if (codeOf(error) !== "ENOENT" || attempt === 2) throw error;
      }
    }
  }

  async list(prefix: string): Promise<Listed[]> {
    const cut = prefix.lastIndexOf("/") + 1;
    return this.#walk(prefix.slice(0, cut), prefix.slice(cut));
  }

  async folders(folder: string): Promise<string[]> {
    return this.#entries(folder).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
  }

  async read({ key }: Listed): Promise<string | undefined> {
    return unless(["ENOENT"], () => fs.readFileSync(join(this.location, key), "utf8"));
  }

  async #link(path: string, key: string): Promise<boolean> {
    const target = join(this.location, key);
    await flush(path);
    return this.#putInto(dirname(target), () => unless(["EEXIST"], () => fs.linkSync(path, target) ?? true) ?? false);
  }

  async create(key: string, text: string): Promise<boolean> {
    const path = this.#scratch.path("json");
    try {
      fs.writeFileSync(path, text);
      return await this.#link(path, key);
    } finally {
      fs.rmSync(path, { force: true });
    }
  }

  async upload(path: string, key: string): Promise<void> {
    await this.#link(path, key);
  }

  async place(folder: string, sources: Record<string, string>): Promise<void> {
    const target = join(this.location, folder);
    // Beside the sources and named after one, so that whoever sweeps those away disarms a writer that has slept here.
    const gathered = join(this.location, `${Object.values(sources)[0]}.${randomUUID()}.placing`);
    try {
      fs.mkdirSync(gathered);
      for (const [name, key] of Object.entries(sources)) fs.linkSync(join(this.location, key), join(gathered, name));
      await this.#putInto(dirname(target), () => {
        // A new partition appears whole. In an old one each file is replaced whole.
        if (unless(["ENOTEMPTY", "EEXIST"], () => fs.renameSync(gathered, target) ?? true)) return;
        for (const name of Object.keys(sources)) fs.renameSync(join(gathered, name), join(target, name));
      });
      await flush(target);
    } finally {
      fs.rmSync(gathered, { recursive: true, force: true });
    }
  }

  async remove(keys: readonly string[]): Promise<void> {
    for (const key of keys) unless(["ENOENT"], () => fs.unlinkSync(join(this.location, key)));
    for (const folder of new Set(keys.map((key) => dirname(join(this.location, key))))) {
      for (
        let empty = folder;
        /^dt=|\.placing$/.test(basename(empty)) && empty !== this.location;
        empty = dirname(empty)
      )
        if (!unless(["ENOTEMPTY", "EEXIST", "ENOENT"], () => fs.rmdirSync(empty) ?? true)) break;
    }
  }

  async fetch(key: string): Promise<string> {
    return join(this.location, key);
  }

  async checkWritable(): Promise<void> {
    const path = this.#scratch.path("probe");
    fs.writeFileSync(path, randomUUID());
    fs.linkSync(path, `${path}.link`);
  }

  close(): void {
    this.#scratch.close();
  }
}
