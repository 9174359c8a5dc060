import { totalmem } from "node:os";
import pLimit from "p-limit";
import { messageOf } from "../errors.ts";
import { addOperators } from "../exact/operators.ts";
import type { Scratch } from "../storage/scratch.ts";
import { Engine } from "./engine.ts";

/** Statements over no more rows than this share one engine, with this much memory. */
const SMALL = { rows: 200_000, memoryMb: 200 };
/** The rest of a small container is for the process itself. */
const MOST_OF_CONTAINER = 0.4;

/**
 * With one thread DuckDB cuts a spilled grouping into so few pieces that one may not fit in memory. Told of four it cuts
 * finely, and since none of them is its own, the caller's still does all the work, in one order.
 */
const FINE_PARTITIONS = { threads: "4", external_threads: "4" };

export function defaultModelMemoryMb(): number {
  const available = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  return Math.min(1000, Math.floor((MOST_OF_CONTAINER * available) / 1e6));
}

/**
 * Runs models, which join and sort whole dates, and spill to disk past their memory. A large one runs alone on an engine
 * of its own, so that whether it fits never depends on what else is running, and its memory goes back when it ends.
 */
export class ModelEngines {
  readonly memoryMb: number;
  readonly #scratch: Scratch;
  readonly #alone = pLimit(1);
  #shared: Engine;

  constructor(scratch: Scratch, memoryMb = defaultModelMemoryMb()) {
    this.memoryMb = memoryMb;
    this.#scratch = scratch;
    this.#shared = this.#newEngine(2, Math.min(memoryMb, SMALL.memoryMb));
  }

  #newEngine(statementsAtOnce: number, memoryMb: number, more = {}): Engine {
    return new Engine(
      statementsAtOnce,
      () => ({
        memory_limit: `${memoryMb}MB`,
        temp_directory: this.#scratch.path("spill"),
        ...more,
      }),
      addOperators,
    );
  }

  /** `work` reads about `rows` rows, and may be run twice. */
  async run<Result>(rows: number, work: (engine: Engine) => Promise<Result>): Promise<Result> {
    const shared = this.#shared;
    try {
      if (rows <= SMALL.rows) return await work(shared);
    } catch (error) {
      // These may be a neighbour's doing, and the last two leave an engine unusable.
      const [kind] = /^(Out of Memory|INTERNAL|FATAL)/.exec(messageOf(error)) ?? [];
      if (!kind) throw error;
      if (kind !== "Out of Memory" && shared === this.#shared) {
        this.#shared = this.#newEngine(2, Math.min(this.memoryMb, SMALL.memoryMb));
        await shared.close();
      }
    }
    return this.#alone(() => {
      const engine = this.#newEngine(1, this.memoryMb, FINE_PARTITIONS);
      return work(engine).finally(() => engine.close());
    });
  }

  async close(): Promise<void> {
    await this.#alone(() => {});
    await this.#shared.close();
  }
}
