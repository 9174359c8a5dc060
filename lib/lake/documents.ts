import { randomBytes } from "node:crypto";
import pMap from "p-map";
import { VarveError } from "../errors.ts";
import type { Listed, Storage } from "../storage/storage.ts";
import { LAKE_FORMAT, migrated } from "./format.ts";

const REMEMBERED_COMMITS = 12;

export interface Document<Value = unknown> {
  format: number;
  version: number;
  /** The latest writes that led here, by which a writer learns whether its own took. */
  commits: string[];
  value: Value;
}

interface Version extends Listed {
  name: string;
  version: number;
}

/**
 * JSON records that many processes change with no lock. Version n of a record is the immutable key `<name>.<n>.json`,
 * the highest version counts, and a change is the creation of the next one, which only one writer can win.
 */
export class Documents {
  /** The latest known version of each record. */
  readonly known = new Map<string, Document>();
  /** Rises whenever `known` changes. */
  changes = 0;
  readonly #storage: Storage;
  readonly #root: string;
  readonly #onLearn: (name: string, value: unknown) => void;

  constructor(storage: Storage, root: string, onLearn: (name: string, value: unknown) => void) {
    this.#storage = storage;
    this.#root = root;
    this.#onLearn = onLearn;
  }

  async #versions(prefix: string): Promise<Version[]> {
    return (await this.#storage.list(this.#root + prefix)).flatMap((listed) => {
      const [, name, version] = /^(.*)\.(\d+)\.json$/.exec(listed.key.slice(this.#root.length)) ?? [];
      return name ? { ...listed, name, version: Number(version) } : [];
    });
  }

  #learn(name: string, document: Document): void {
    if (document.version <= (this.known.get(name)?.version ?? 0)) return;
    this.known.set(name, document);
    this.changes++;
    this.#onLearn(name, document.value);
  }

  #parse({ key, name }: Version, text: string): Document {
    let document: Document | undefined;
    try {
      document = JSON.parse(text);
    } catch {}
    const where = `${this.#storage.location}/${key}`;
    if (!document?.format) {
      throw new VarveError(`${where} is damaged. Restore it, or delete it and backfill its date again.`);
    }
    if (document.format > LAKE_FORMAT) throw new VarveError(`${where} has format ${document.format}. Upgrade varve.`);
    return { ...document, value: migrated(name, document.format, document.value) };
  }

  /** Catches up with the records whose names start with `prefix`, reading only those that have changed. */
  async refresh(prefix = ""): Promise<Version[]> {
    const versions = (await this.#versions(prefix)).sort((a, b) => a.version - b.version);
    const latest = [...new Map(versions.map((version) => [version.name, version])).values()];
    const changed = latest.filter(({ name, version }) => version > (this.known.get(name)?.version ?? 0));
    const read = async (listed: Version): Promise<void> => {
      const text = await this.#storage.read(listed);
      // It was superseded and removed since the listing.
      if (text === undefined) await this.refresh(`${listed.name}.`);
      else this.#learn(listed.name, this.#parse(listed, text));
    };
    await pMap(changed, read, { concurrency: 32 });
    return versions;
  }

  /** For a dry run: takes `value` for the record, here alone. */
  assume(name: string, value: unknown): void {
    this.#learn(name, { format: LAKE_FORMAT, version: (this.known.get(name)?.version ?? 0) + 0.5, commits: [], value });
  }

  get<Value>(name: string): Value | undefined {
    return this.known.get(name)?.value as Value | undefined;
  }

  /** Applies `change` to the latest version, again if another writer gets in first. It may decline with `undefined`. */
  async update<Value>(
    name: string,
    change: (current: Value | undefined) => Promise<Value | undefined> | Value | undefined,
  ): Promise<Value | undefined> {
    for (let isFresh = false; ; isFresh = true) {
      const current = this.known.get(name) as Document<Value> | undefined;
      const value = await change(current?.value);
      if (value === undefined) {
        if (!isFresh) await this.refresh(`${name}.`);
        if (this.known.get(name) === current) return undefined;
        continue;
      }
      const commit = randomBytes(6).toString("hex");
      const version = (current?.version ?? 0) + 1;
      const commits = [commit, ...(current?.commits ?? [])].slice(0, REMEMBERED_COMMITS);
      const document = { format: LAKE_FORMAT, version, commits, value };
      await this.#storage.create(
        `${this.#root}${name}.${String(version).padStart(6, "0")}.json`,
        JSON.stringify(document),
      );
      // Creating the key proves nothing by itself: a slow writer can make a version that was already superseded.
      const versions = await this.refresh(`${name}.`);
      const latest = this.known.get(name);
      if (!latest || latest.version < version) {
        throw new VarveError(`${this.#storage.location} was emptied under this process. Start it again.`);
      }
      await this.#storage.remove(versions.filter((old) => old.version < latest.version).map(({ key }) => key));
      if (latest.commits.includes(commit)) return value;
    }
  }
}
