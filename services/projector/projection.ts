import { type CursorEvent, cursorText } from "../../lib/consumer/cursor.ts";
import { LiveDecoder } from "../../lib/consumer/decoding.ts";
import { DAY_SECONDS } from "../../lib/dates.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { MOST_AT_ONCE } from "../../lib/lake/children.ts";
import { lastPiece } from "../../lib/lake/plan.ts";
import type { Session } from "../../lib/manifest/database.ts";
import { forgetStarts } from "../../lib/served/balances.ts";
import { type Balances, ROW_TABLES, rollBack, type TierState, tierVersion, writeState } from "../../lib/served/tier.ts";
import { type Span, subtract, union } from "../../lib/spans.ts";
import { Batch } from "./batch.ts";

export interface Window {
  /** How far back from the lake's last block the row tables are seeded. */
  windowDays?: number;
  /** Whether rows are deleted as they leave the window. */
  prunes?: boolean;
  balances?: Balances;
}

function emptyState(lake: ChainLake, balances?: Balances): TierState {
  const { dates, current } = lake.plan;
  // Blocks that were stored for fewer contracts than today's are read, but cannot vouch for the others' balances.
  const scoped = union(dates.flatMap(({ segments }) => segments.filter(({ piece }) => piece.holds)));
  return {
    block_number: -1,
    cursor: "",
    safe_block: null,
    safe_hash: null,
    skipped: scoped.flatMap((span) => subtract(span, current)),
    rows_from_block: 0,
    decoder_version: tierVersion(lake, balances),
  };
}

/** The tier as it will be once what has been applied is written. */
export class Projection {
  state: TierState;
  readonly #lake: ChainLake;
  readonly #decoder: LiveDecoder;
  readonly balances: Balances;
  readonly #window: Window;
  /** The window bounds only the seeding: once there are rows, every later block has them too. */
  #hasRows: boolean;
  readonly #windowStart: number;
  #batch: Batch;
  #steps: ((session: Session) => Promise<void>)[] = [];
  #markedThrough: number;

  constructor(lake: ChainLake, state: TierState, decoder: LiveDecoder, hasRows: boolean, window: Window) {
    const newest = lastPiece(lake.plan)?.timestamp ?? 0;
    this.state = state;
    this.#lake = lake;
    this.#decoder = decoder;
    this.balances = window.balances ?? "all";
    this.#window = window;
    this.#hasRows = hasRows;
    this.#windowStart = window.windowDays ? newest - window.windowDays * DAY_SECONDS : 0;
    this.#batch = this.#newBatch();
    this.#markedThrough = state.safe_block ?? -1;
  }

  static async open(
    session: Session,
    lake: ChainLake,
    state: TierState | undefined,
    window: Window,
  ): Promise<Projection> {
    const decoder = new LiveDecoder(lake.chainId, lake.settings.contracts, lake.children);
    await session.query(
      `DECLARE children CURSOR FOR SELECT factory, address, block_number::float8 AS block
       FROM served_children WHERE chain_id = $1 ORDER BY block_number`,
      [lake.chainId],
    );
    for (let isMore = true; isMore; ) {
      const { rows } = await session.query(`FETCH ${MOST_AT_ONCE} FROM children`);
      decoder.add(rows);
      isMore = rows.length > 0;
    }
    await session.query("CLOSE children");
    const blocks = await session.query("SELECT FROM served_blocks WHERE chain_id = $1 LIMIT 1", [lake.chainId]);
    return new Projection(lake, state ?? emptyState(lake, window.balances), decoder, blocks.rows.length > 0, window);
  }

  get isFull(): boolean {
    return this.#batch.isFull || this.#steps.length >= 20;
  }

  #newBatch(): Batch {
    return new Batch(this.#lake, this.#decoder, this.balances);
  }

  #cutBatch(): void {
    const [batch, safe] = [this.#batch, this.state.safe_block ?? -1];
    this.#steps.push((session) => batch.write(session, safe));
    this.#batch = this.#newBatch();
  }

  /** Nothing can say any more whether the blocks before a gap that were not yet final survived, so they join it. */
  skip(gap: Span): void {
    const { safe_block, safe_hash, block_number, skipped, rows_from_block } = this.state;
    const safe = { number: safe_block ?? -1, hash: safe_hash ?? "" };
    if (block_number > safe.number) {
      this.#retractAbove(safe.number);
      this.state = { ...this.state, block_number: safe.number, cursor: safe.hash && cursorText(safe) };
    }
    this.#cutBatch();
    this.#steps.push((session) => forgetStarts(session, this.#lake.chainId));
    this.state = {
      ...this.state,
      skipped: union([...skipped, { from: Math.min(gap.from, safe.number + 1), to: gap.to }]),
      rows_from_block: this.#hasRows ? rows_from_block : gap.to + 1,
    };
  }

  #retractAbove(number: number): void {
    this.#cutBatch();
    this.#steps.push((session) => rollBack(session, this.#lake.chainId, number));
    this.#decoder.forgetAbove(number);
  }

  apply(event: CursorEvent): void {
    const { cursor } = event;
    this.state = { ...this.state, block_number: cursor.number, cursor: cursorText(cursor) };
    if (event.kind === "reorg") this.#retractAbove(event.ancestor.number);
    else if (event.kind === "safe" && event.block.number > (this.state.safe_block ?? -1)) {
      [this.state.safe_block, this.state.safe_hash] = [event.block.number, event.block.hash];
    } else if (event.kind === "block") {
      // A block from the topic may be retracted, and only its rows can undo its balances.
      this.#hasRows ||= cursor.offset !== undefined || event.block.header.block_timestamp >= this.#windowStart;
      this.#batch.add(event.block, this.#hasRows, this.state.skipped.at(-1)?.to ?? -1);
      if (!this.#hasRows) this.state.rows_from_block = cursor.number + 1;
    }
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
      else await session.query("DELETE FROM served_status WHERE chain_id = $1", [this.#lake.chainId]);
    };
  }

  /** Drops the final rows that have left the window, if that is wanted. */
  async prune(session: Session): Promise<void> {
    const { prunes, windowDays } = this.#window;
    if (!prunes || !windowDays) return;
    const { chainId } = this.#lake;
    const newest = "(SELECT block_timestamp FROM served_blocks WHERE chain_id = $1 ORDER BY block_number DESC LIMIT 1)";
    const kept = `SELECT block_number FROM served_blocks WHERE chain_id = $1 AND (NOT is_final OR block_timestamp >= ${newest} - make_interval(secs => $2)) ORDER BY 1 LIMIT 1`;
    const first = Number((await session.query(kept, [chainId, windowDays * DAY_SECONDS])).rows[0]?.block_number ?? 0);
    if (first <= this.state.rows_from_block) return;
    for (const table of ROW_TABLES)
      await session.query(`DELETE FROM ${table} WHERE chain_id = $1 AND block_number < $2`, [chainId, first]);
    await session.query("UPDATE served_status SET rows_from_block = $2 WHERE chain_id = $1", [chainId, first]);
    this.state = { ...this.state, rows_from_block: first };
  }
}
