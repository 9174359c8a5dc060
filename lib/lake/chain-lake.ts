import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { isAbsolute } from "node:path";
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { type Catalog, catalogOf } from "../catalog/catalog.ts";
import { VarveError } from "../errors.ts";
import { sha256OfFile } from "../files.ts";
import { type Span, union } from "../spans.ts";
import type { Storage } from "../storage/storage.ts";
import { type Child, withChildren } from "./contracts.ts";
import { Documents } from "./documents.ts";
import { type Plan, plan } from "./plan.ts";
import { type Children, type DataFile, type Day, emptyDay, type Settings, type Stream } from "./records.ts";
import { defaultSettings } from "./settings.ts";
import type { Workshop } from "./workshop.ts";

const NO_CHILDREN: Children = {};
/** A folder for each month keeps the listing of one date short. */
const nameOf = (dt: string): string => `${dt.slice(0, 7)}/${dt}`;

export const newId = (): string => randomBytes(6).toString("hex");
export const isStaged = (file: DataFile): boolean => file.key.startsWith("_open/");

/** Every file that a record names, with its table. */
export const namedFiles = ({ slices, partitions }: Day): [string, DataFile][] => [
  ...slices.flatMap(({ files }) => Object.entries(files)),
  ...Object.entries(partitions).flatMap(([table, { files }]) =>
    Object.values(files).map((file): [string, DataFile] => [table, file]),
  ),
];

export const filesOf = (day: Day): DataFile[] => namedFiles(day).map(([, file]) => file);

/** Removes the local copies of new files, once they are committed or no longer wanted. */
export function discard(files: Iterable<DataFile>): void {
  for (const { key } of files) if (isAbsolute(key)) rmSync(key, { force: true });
}

/** One chain's records and files, as this process last saw them. */
export class ChainLake {
  readonly chainId: number;
  readonly storage: Storage;
  readonly workshop: Workshop;
  readonly documents: Documents;
  readonly #defaults: Settings;
  readonly #checked = new Set<string>();
  #refreshedAt = Number.NEGATIVE_INFINITY;
  #catalog?: Catalog;
  #plan?: { plan: Plan; changes: number };

  constructor(storage: Storage, workshop: Workshop, chainId: number) {
    this.chainId = chainId;
    this.storage = storage;
    this.workshop = workshop;
    this.documents = new Documents(storage, `_meta/chain_id=${chainId}/`);
    this.#defaults = defaultSettings(chainId);
  }

  /** Learns what other processes have written, unless that was done within `maxAgeMs`. */
  async refresh(maxAgeMs = 0): Promise<this> {
    if (performance.now() - this.#refreshedAt < maxAgeMs) return this;
    this.#refreshedAt = performance.now();
    await this.documents.refresh();
    return this;
  }

  get settings(): Settings {
    return this.documents.get<Settings>("settings") ?? this.#defaults;
  }

  get children(): Children {
    return this.documents.get<Children>("children") ?? NO_CHILDREN;
  }

  get stream(): Stream {
    return this.documents.get<Stream>("stream") ?? { reorgs: [] };
  }

  async updateStream(change: (stream: Stream) => Stream): Promise<void> {
    await this.documents.update<Stream>("stream", (current = { reorgs: [] }) => change(current));
  }

  get catalog(): Catalog {
    const { settings, children } = this;
    if (this.#catalog?.settings !== settings || this.#catalog.children !== children)
      this.#catalog = catalogOf(settings, children);
    return this.#catalog;
  }

  get days(): Day[] {
    return [...this.documents.known].flatMap(([name, { value }]) => (name.includes("/") ? (value as Day) : []));
  }

  get plan(): Plan {
    const { changes } = this.documents;
    if (this.#plan?.changes !== changes) this.#plan = { plan: plan(this.days, this.catalog), changes };
    return this.#plan.plan;
  }

  /** One date's latest record. */
  async reread(dt: string): Promise<Day> {
    await this.documents.refresh(`${nameOf(dt)}.`);
    return this.documents.get<Day>(nameOf(dt)) ?? emptyDay(dt);
  }

  folder(table: string, dt: string): string {
    return `${table}/chain_id=${this.chainId}/dt=${dt}`;
  }

  async pathOf(file: DataFile): Promise<string> {
    return isAbsolute(file.key) ? file.key : this.storage.fetch(file.key, file.sha256);
  }

  /** For a file that others will be made from: damage must not pass into them under a good checksum. */
  async checkedPath(file: DataFile): Promise<string> {
    const path = await this.pathOf(file);
    if (isAbsolute(file.key) || this.#checked.has(path + file.sha256)) return path;
    if ((await sha256OfFile(path).catch(() => "")) !== file.sha256) {
      throw new VarveError(`${this.storage.location}/${file.key} is missing or damaged. Run varve verify --repair.`);
    }
    if (this.#checked.size > 100) this.#checked.clear();
    this.#checked.add(path + file.sha256);
    return path;
  }

  /**
   * Changes a date's record. Files first, record second: a crash in between leaves files that no reader sees, which
   * the date's next publication sweeps away.
   */
  async commit(dt: string, change: (day: Day) => Day | undefined): Promise<Day | undefined> {
    const staged = new Map<string, string>();
    let before: Day | undefined;
    const day = await this.documents.update<Day>(nameOf(dt), async (current = emptyDay(dt)) => {
      before = current;
      const next = structuredClone(change(current));
      const stage = async ([table, file]: [string, DataFile]): Promise<void> => {
        const name = `${current.epoch}/${file.key}`;
        const key = staged.get(name) ?? `${this.folder("_open", dt)}/${current.epoch}-${table}-${newId()}.parquet`;
        if (!staged.has(name)) await this.storage.upload(file.key, key, file.sha256);
        staged.set(name, key);
        file.key = key;
      };
      await pMap(
        (next ? namedFiles(next) : []).filter(([, { key }]) => isAbsolute(key)),
        stage,
        { concurrency: 8 },
      );
      return next;
    });
    const kept = new Set((day ? filesOf(day) : []).map(({ key }) => key));
    const dropped = day
      ? filesOf(before!)
          .filter(isStaged)
          .map(({ key }) => key)
      : [];
    await this.storage.remove([...dropped, ...staged.values()].filter((key) => !kept.has(key)));
    return day;
  }

  async updateChildren(change: (children: Children) => Children): Promise<void> {
    await this.documents.update<Children>("children", (current = {}) => {
      const next = change(current);
      return isDeepStrictEqual(next, current) ? undefined : next;
    });
  }

  /** `scanned` says that these blocks hold no other child of those factories. */
  async addChildren(found: readonly Child[], scanned?: { factories: string[]; span: Span }): Promise<void> {
    if (withChildren(this.children, found) === this.children && !scanned) return;
    await this.updateChildren((current) => {
      const next = { ...withChildren(current, found) };
      for (const key of scanned?.factories ?? []) {
        next[key] = {
          created: next[key]?.created ?? {},
          scanned: union([...(next[key]?.scanned ?? []), scanned!.span]),
        };
      }
      return next;
    });
  }
}
