import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { isAbsolute } from "node:path";
import pMap from "p-map";
import { Catalog } from "../catalog/catalog.ts";
import { Schemas } from "../catalog/schemas.ts";
import { codeOf, VarveError } from "../errors.ts";
import { sha256OfFile } from "../files.ts";
import { memoized } from "../memoized.ts";
import { partitionPoint } from "../search.ts";
import type { Storage } from "../storage/storage.ts";
import { type Child, Children, isChildList, type Scanned } from "./children.ts";
import { Documents } from "./documents.ts";
import { partitionFiles } from "./partitions.ts";
import { type Plan, plan } from "./plan.ts";
import {
  type ChildList,
  type DataFile,
  type Day,
  emptyDay,
  type Origins,
  type Settings,
  type Stream,
} from "./records.ts";
import { replan } from "./replan.ts";
import { defaultSettings } from "./settings.ts";
import type { Workshop } from "./workshop.ts";

const NO_ORIGINS: Origins = {};
/** A folder for each month keeps the listing of one date short. */
const nameOf = (dt: string): string => `${dt.slice(0, 7)}/${dt}`;

export const newId = (): string => randomBytes(6).toString("hex");
export const isStaged = (file: DataFile): boolean => file.key.startsWith("_open/");

/** Every file that a record names, with its table. */
export const namedFiles = ({ slices, partitions }: Day): [string, DataFile][] =>
  [...slices.flatMap(({ files }) => Object.entries(files)), ...partitionFiles(partitions)].filter(([, { key }]) => key);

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
  readonly children = new Children();
  /** Oldest first. */
  readonly days: Day[] = [];
  readonly schemasOf = memoized(
    (catalog: Catalog): Schemas =>
      new Schemas(catalog, { rows: (sql) => this.workshop.models.run(0, (engine) => engine.rows(sql)) }),
  );
  readonly #defaults: Settings;
  readonly #checked = new Set<string>();
  #refreshedAt = Number.NEGATIVE_INFINITY;
  #catalog?: Catalog;
  #plan?: Plan;
  /** The dates that have changed since that was made. */
  readonly #changed = new Set<string>();

  constructor(storage: Storage, workshop: Workshop, chainId: number) {
    this.chainId = chainId;
    this.storage = storage;
    this.workshop = workshop;
    this.documents = new Documents(storage, `_meta/chain_id=${chainId}/`, (name, value) => this.#learn(name, value));
    this.#defaults = defaultSettings(chainId);
  }

  #learn(name: string, value: unknown): void {
    if (isChildList(name)) this.children.learn(name, value as ChildList);
    if (isChildList(name) || name === "settings") this.#plan = undefined;
    if (!name.includes("/")) return;
    const day = value as Day;
    this.#changed.add(day.dt);
    const at = partitionPoint(this.days, ({ dt }) => dt < day.dt);
    this.days.splice(at, Number(this.days[at]?.dt === day.dt), day);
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

  get origins(): Origins {
    return this.documents.get<Origins>("origins") ?? NO_ORIGINS;
  }

  get stream(): Stream {
    return this.documents.get<Stream>("stream") ?? { reorgs: [] };
  }

  async updateStream(change: (stream: Stream) => Stream): Promise<void> {
    await this.documents.update<Stream>("stream", (current = { reorgs: [] }) => change(current));
  }

  get catalog(): Catalog {
    if (this.#catalog?.settings !== this.settings)
      this.#catalog = new Catalog(this.chainId, this.settings, this.children);
    return this.#catalog;
  }

  get plan(): Plan {
    if (this.#plan && this.#changed.size > 0) this.#plan = replan(this.#plan, this.days, this.catalog, this.#changed);
    this.#plan ??= plan(this.days, this.catalog);
    this.#changed.clear();
    return this.#plan;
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
    const found = await sha256OfFile(path).catch(codeOf);
    if (found !== file.sha256) {
      const fault = `${this.storage.location}/${file.key} is missing or damaged. Run varve verify --repair.`;
      throw Object.assign(new VarveError(fault), found === "ENOENT" && { code: found });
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

  addChildren(found: readonly Child[], scanned?: Scanned): Promise<void> {
    return this.children.add(this.documents, found, scanned);
  }
}
