import { availableParallelism } from "node:os";
import { isDeepStrictEqual } from "node:util";
import { DECODER_GENERATION } from "../decoders/decoder.ts";
import { VarveError } from "../errors.ts";
import { subtract, union } from "../spans.ts";
import { type ChainLake, discard } from "./chain-lake.ts";
import { discover, discoverStored } from "./discover.ts";
import { isCurrent } from "./freshness.ts";
import { type DatePlan, piecesOf, planOfDate } from "./plan.ts";
import type { Piece } from "./records.ts";
import { type Builder, settle } from "./settle.ts";
import type { Statuses } from "./statuses.ts";

const DATES_AT_ONCE = Math.min(4, availableParallelism() + 1);
const REFRESH_MS = 2000;
/** How long after a model failed for a fault of the machine, such as a full disk, it is tried again. */
const RETRY_MS = 600_000;

export interface WriterOptions {
  builder?: Builder;
  /** Whether it also tries failed partitions again, and rewrites dates that have old layouts or removed contracts. */
  isThorough?: boolean;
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
  readonly #tried = new WeakSet<Statuses>();
  readonly #begunAt = new Map<string, number>();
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
        await discover(lake, [piece]);
        piece = (await this.#builder?.decode(lake, lake.catalog, piece)) ?? piece;
      } catch (error) {
        this.#fail(error);
      }
      await after;
      await lake.commit(dt, (day) => {
        const planned = planOfDate(lake.plan, dt);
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

  #retries({ dt, day, statuses }: DatePlan): boolean {
    if (statuses.failed.length === 0) return false;
    const begunAt = this.#begunAt.get(dt);
    if (this.#options.isThorough) return begunAt === undefined;
    const mayPass = statuses.failed.some((name) => day.partitions[name]!.failure!.mayPass);
    return mayPass && (begunAt === undefined || performance.now() - begunAt > RETRY_MS);
  }

  #needsBuilding(task: DatePlan): boolean {
    const { statuses } = task;
    const hasWork = (): boolean =>
      statuses.needsBuilding || (this.#options.isThorough === true && statuses.needsRewriting);
    return (!this.#tried.has(statuses) && hasWork()) || this.#retries(task);
  }

  /** Publishing comes before a backlog of rebuilds, and only the backlog is left at a shutdown. */
  *#due(): Generator<DatePlan> {
    const { dates } = this.lake.plan;
    const isFree = ({ dt }: DatePlan): boolean => !this.#running.has(dt) && this.#options.wants?.(dt) !== false;
    for (const task of dates) if (task.needsStoring && isFree(task)) yield task;
    if (!this.#builder || this.#options.signal?.aborted) return;
    for (const task of dates) if (this.#needsBuilding(task) && isFree(task)) yield task;
  }

  #begin(): void {
    this.#changesSeen = this.lake.documents.changes;
    this.#options.onChange?.();
    if (this.#failure || this.#running.size >= DATES_AT_ONCE) return;
    for (const task of this.#due()) {
      const finished = this.#settle(task)
        .catch((error) => this.#fail(error))
        .then(() => {
          this.#running.delete(task.dt);
          this.#options.onSettled?.();
          this.#begin();
        });
      this.#running.set(task.dt, finished);
      if (this.#running.size >= DATES_AT_ONCE) return;
    }
  }

  async #settle(task: DatePlan): Promise<void> {
    const { lake } = this;
    const [builder, retries] = [this.#builder, this.#retries(task)];
    this.#begunAt.set(task.dt, performance.now());
    try {
      await discover(lake, piecesOf(task));
      await settle(lake, task, { builder, retries, narrows: this.#options.isThorough });
      this.#tried.add(task.statuses);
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
    await discoverStored(this.lake);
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
