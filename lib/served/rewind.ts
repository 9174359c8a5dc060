import { cursorText } from "../consumer/cursor.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { recordedHash } from "../lake/plan.ts";
import type { Database } from "../manifest/database.ts";
import { clear, lockOf, readState, rollBack, writeState } from "./tier.ts";

/** Takes the served tier back to where the rewound lake ends. Where its rows cannot undo the balances, it is emptied, to be seeded again. */
export function rewindTier(database: Database, lake: ChainLake, toBlock: number): Promise<void> {
  const { chainId } = lake;
  return database.transaction(async (session) => {
    const state = await readState(session, chainId);
    if (!state || state.block_number <= toBlock) return;
    const number = lake.plan.held.at(-1)?.to ?? -1;
    const hash = recordedHash(lake.plan, number);
    if (!hash || state.rows_from_block > number + 1 || state.skipped.some(({ to }) => to >= number))
      return clear(session, chainId);
    await rollBack(session, chainId, number);
    const published = lake.plan.dates.filter(({ day }) => day.span).map(({ dt }) => dt);
    for (const table of ["served_daily_active", "served_daily_metrics", "served_partitions"]) {
      await session.query(`DELETE FROM ${table} WHERE chain_id = $1 AND dt <> ALL($2::date[])`, [chainId, published]);
    }
    const safe = (state.safe_block ?? -1) < number ? {} : { safe_block: number, safe_hash: hash };
    await writeState(session, lake, { ...state, ...safe, block_number: number, cursor: cursorText({ number, hash }) });
  }, lockOf(chainId));
}
