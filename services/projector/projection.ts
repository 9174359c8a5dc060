import type { BlockRef } from "../../lib/chain/node.ts";
import { type CursorEvent, cursorText } from "../../lib/consumer/cursor.ts";
import { LiveDecoder } from "../../lib/consumer/decoding.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { type Child, withChildren } from "../../lib/lake/contracts.ts";
import type { Session } from "../../lib/manifest/database.ts";
import { ROW_TABLES, rollBack, type TierState, tierVersion, writeState } from "../../lib/served/tier.ts";
import type { Span } from "../../lib/spans.ts";
import { Batch } from "./batch.ts";

/** The tier as it will be once what has been applied is written. */
export class Projection {
  state: TierState;
  readonly #lake: ChainLake;
  readonly #decoder: LiveDecoder;
  readonly #isScoped: boolean;
  /** Final blocks before this time leave no rows. */
  readonly #windowStart: number;
  #batch: Batch;
  #steps: ((session: Session) => Promise<void>)[] = [];
  #markedThrough: number;

  constructor(lake: ChainLake, state: TierState | undefined, children: readonly Child[], windowStart: number) {
    this.#lake = lake;
    this.state = state ?? {
      block_number: -1,
      cursor: "",
      safe_block: null,
      safe_hash: null,
      skipped: [],
      rows_from_block: 0,
      decoder_version: tierVersion(lake),
    };
    this.#decoder = new LiveDecoder(lake.settings.contracts, withChildren(lake.children, children));
    this.#isScoped = lake.settings.scope === "contracts";
    this.#windowStart = windowStart;
    this.#batch = new Batch(lake.chainId);
    this.#markedThrough = state?.safe_block ?? -1;
  }

  get isFull(): boolean {
    return this.#batch.isFull || this.#steps.length >= 20;
  }

  #cutBatch(): void {
    const [batch, safe] = [this.#batch, this.state.safe_block ?? -1];
    this.#steps.push((session) => batch.write(session, safe));
    this.#batch = new Batch(this.#lake.chainId);
  }

  skip(gap: Span): void {
    this.state = { ...this.state, skipped: [...this.state.skipped, gap] };
  }

  retractAbove(ancestor: BlockRef): void {
    this.#cutBatch();
    this.#steps.push((session) => rollBack(session, this.#lake.chainId, ancestor.number));
    this.#decoder.forgetAbove(ancestor.number);
    this.state = { ...this.state, block_number: ancestor.number, cursor: cursorText(ancestor) };
  }

  apply(event: CursorEvent): void {
    if (event.kind === "reorg") this.retractAbove(event.ancestor);
    else if (event.kind === "safe" && event.block.number > (this.state.safe_block ?? -1)) {
      this.state = { ...this.state, safe_block: event.block.number, safe_hash: event.block.hash };
    } else if (event.kind === "block") {
      const isInWindow = event.block.header.block_timestamp >= this.#windowStart;
      this.#batch.add(event.block, this.#decoder, this.#isScoped, isInWindow);
      if (!isInWindow) this.state = { ...this.state, rows_from_block: event.cursor.number + 1 };
    }
    this.state = { ...this.state, block_number: event.cursor.number, cursor: cursorText(event.cursor) };
  }

  /** Hands over what has been applied, so that more can be while Postgres works. */
  take(): (session: Session) => Promise<void> {
    this.#cutBatch();
    const { state } = this;
    const [steps, marked, safe] = [this.#steps.splice(0), this.#markedThrough, state.safe_block ?? -1];
    this.#markedThrough = safe;
    return async (session) => {
      const mark = async (): Promise<void> => {
        for (const table of safe > marked ? ROW_TABLES : []) {
          await session.query(
            `UPDATE ${table} SET is_final = true WHERE chain_id = $1 AND block_number > $2 AND block_number <= $3 AND NOT is_final`,
            [this.#lake.chainId, marked, safe],
          );
        }
      };
      // The last batch knows which of its rows are final, so only the rows before it need marking.
      for (const step of steps.slice(0, -1)) await step(session);
      await mark();
      await steps.at(-1)!(session);
      if (state.cursor) await writeState(session, this.#lake, state);
    };
  }

  /** Drops the final rows from before a time. */
  async prune(session: Session, seconds: number): Promise<void> {
    const { chainId } = this.#lake;
    const newest = "(SELECT block_timestamp FROM served_blocks WHERE chain_id = $1 ORDER BY block_number DESC LIMIT 1)";
    const kept = `SELECT block_number FROM served_blocks WHERE chain_id = $1 AND (NOT is_final OR block_timestamp >= ${newest} - make_interval(secs => $2)) ORDER BY 1 LIMIT 1`;
    const first = Number((await session.query(kept, [chainId, seconds])).rows[0]?.block_number ?? 0);
    for (const table of ROW_TABLES)
      await session.query(`DELETE FROM ${table} WHERE chain_id = $1 AND block_number < $2`, [chainId, first]);
    this.state = { ...this.state, rows_from_block: Math.max(first, this.state.rows_from_block) };
  }
}
