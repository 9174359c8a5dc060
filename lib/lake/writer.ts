import { availableParallelism } from "node:os";
import { isDeepStrictEqual } from "node:util";
import { DECODER_GENERATION } from "../decoders/decoder.ts";
import { VarveError } from "../errors.ts";
import { subtract, union } from "../spans.ts";
import { type ChainLake, discard } from "./chain-lake.ts";
import { isCurrent } from "./freshness.ts";
import type { DatePlan } from "./plan.ts";
import type { Piece } from "./records.ts";
import { type Builder, settle } from "./settle.ts";

const DATES_AT_ONCE = Math.min(4, availableParallelism() + 1);
const REFRESH_MS = 2000;

export interface WriterOptions {
  builder?: Builder;
  /** Which dates to settle; all, by default. */
  wants?(dt: string): boolean;
  onChange?(): void;
  onSettled?(): void;
  /** After this, no further date is begun. */
  signal?: AbortSignal;
}

/** Adds slices to a chain's lake, and in the background does whatever `plan` then has: merging, building, publishing. */
export class Writer {
  readonly lake: ChainLake;
  readonly #options: WriterOptions;
  readonly #running = new Map<string, Promise<void>>();
  /** Work that was done and changed nothing, as when only some tables are built, is not done again. */
  readonly #tried = new WeakMap<object, unknown>();
  readonly #begun = new Set<string>();
  #changesSeen?: number;
  #failure?: { error: unknown };

  constructor(lake: ChainLake, options: WriterOptions = {}) {
    this.lake = lake;
    this.#options = options;
  }

  get #builder(): Builder | undefined {
    return this.lake.settings.decoders > DECODER_GENERATION ? undefined : this.#options.builder;
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
  }

  throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }

  /** Commits a slice once `after` has resolved, so that a crash leaves no hole behind a stream. */
  async add(
    dt: string,
    sealed: Piece,
    { replaces = false, after }: { replaces?: boolean; after?: Promise<void> } = {},
  ): Promise<void> {
    const { lake } = this;
    let piece = sealed;
    try {
      // Decoded before it is committed, so that other writers find nothing to do for it. Raw goes in either way.
      try {
        await this.#builder?.discover(lake, [piece]);
        piece = (await this.#builder?.decode(lake, lake.catalog, piece)) ?? piece;
      } catch (error) {
        this.#fail(error);
      }
      await after;
      await lake.commit(dt, (day) => {
        const planned = lake.plan.dates.find((date) => date.day === day);
        const held = (isCurrent(piece, lake.catalog) ? planned?.current : planned?.held) ?? [];
        if (!replaces && subtract(piece, union(held)).length === 0) return undefined;
        return { ...day, slices: [...day.slices, { ...piece, storedAt: new Date().toISOString() }] };
      });
    } finally {
      discard(Object.values(piece.files));
    }
    await this.catchUp();
  }

  /** Learns of other writers' changes, if that is due, and begins what there is to do. */
  async catchUp(): Promise<void> {
    const { documents } = await this.lake.refresh(REFRESH_MS);
    if (documents.changes !== this.#changesSeen) this.#begin();
  }

  #isDue(task: DatePlan): boolean {
    if (this.#running.has(task.dt) || this.#options.wants?.(task.dt) === false) return false;
    if (task.needsStoring || !this.#builder) return task.needsStoring;
    const retries =
      this.#builder.retries &&
      !this.#begun.has(task.dt) &&
      Object.values(task.statuses).some(({ status }) => status === "failed");
    return retries || (task.needsBuilding && this.#tried.get(task.day) !== this.lake.catalog);
  }

  #begin(): void {
    this.#changesSeen = this.lake.documents.changes;
    this.#options.onChange?.();
    if (this.#failure || this.#running.size >= DATES_AT_ONCE) return;
    // Publishing comes before a backlog of rebuilds, and only the backlog is left at a shutdown.
    const due = this.lake.plan.dates.filter((task) => this.#isDue(task));
    const backlog = this.#options.signal?.aborted ? [] : due.filter((task) => !task.needsStoring);
    for (const task of [...due.filter((task) => task.needsStoring), ...backlog].slice(
      0,
      DATES_AT_ONCE - this.#running.size,
    )) {
      const finished = this.#settle(task)
        .catch((error) => this.#fail(error))
        .then(() => {
          this.#running.delete(task.dt);
          this.#options.onSettled?.();
          this.#begin();
        });
      this.#running.set(task.dt, finished);
    }
  }

  async #settle(task: DatePlan): Promise<void> {
    const { lake } = this;
    const { catalog } = lake;
    const builder = this.#builder;
    this.#begun.add(task.dt);
    try {
      await settle(lake, task, builder);
      this.#tried.set(task.day, catalog);
    } catch (error) {
      // Another writer may have removed files that this one was reading. If the fault is another, it will come again.
      if (!isDeepStrictEqual(await lake.reread(task.dt), task.day)) return;
      // Raw is published also when the building fails.
      if (builder && task.needsStoring) await settle(lake, task).catch(() => {});
      throw error;
    }
  }

  /** Looks for factories' children in what was stored before they were configured, and begins. */
  async start(): Promise<this> {
    await this.#builder?.discover(
      this.lake,
      this.lake.plan.dates.flatMap(({ segments }) => segments.map(({ piece }) => piece)),
    );
    this.#begin();
    return this;
  }

  /** Waits for what is under way, whatever its outcome. */
  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running.values());
  }

  /** Resolves when `plan` has nothing left. */
  async finish(): Promise<void> {
    await this.idle();
    await this.lake.refresh();
    this.#begin();
    await this.idle();
    this.throwIfFailed();
    const broken = this.lake.plan.dates.find(
      ({ dt, brokenAt }) => brokenAt !== undefined && this.#options.wants?.(dt) !== false,
    );
    if (broken) {
      throw new VarveError(
        `Block ${broken.brokenAt} does not link to the lake's block before it. Run varve verify --repair.`,
      );
    }
  }
}
