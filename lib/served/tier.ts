import { DECODER_GENERATION } from "../decoders/decoder.ts";
import { digest } from "../digest.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import type { Origins, Settings } from "../lake/records.ts";
import type { Session } from "../manifest/database.ts";
import { memoized } from "../memoized.ts";
import { overlap, type Span } from "../spans.ts";
import { isLakeComplete } from "../status/completeness.ts";
import { rollBackBalances } from "./balances.ts";

/** A row of `served_status`, without what is computed from it. */
export interface TierState {
  block_number: number;
  cursor: string;
  safe_block: number | null;
  safe_hash: string | null;
  /** The blocks below the cursor that are not under the balances, since neither lake nor topic had them. */
  skipped: Span[];
  /** The row tables have every block from this one on. */
  rows_from_block: number;
  decoder_version: string;
  updated_at?: string;
}

export const ROW_TABLES = ["served_blocks", "served_transfers", "served_events"];
const BLOCK_TABLES = [...ROW_TABLES, "served_children"];

export const lockOf = (chainId: number): string => `served ${chainId}`;

const digestOf = memoized(({ contracts, scope }: Settings): string => digest([contracts, scope]).slice(0, 8));

const digestOfStarts = memoized((origins: Origins): string =>
  digest(Object.entries(origins).filter(([, { hasLogs }]) => !hasLogs)).slice(0, 4),
);

/** Whose balances are kept: every token's, or only those of the configured contracts. */
export type Balances = "all" | "contracts";

/** All that decides the tier's rows. */
export const tierVersion = ({ settings, origins }: ChainLake, balances: Balances = "all"): string =>
  `${DECODER_GENERATION}-${digestOf(settings)}-${digestOfStarts(origins)}-${balances}`;

/** Only the projector knows which balances it is asked for, so others go by what the tier says. */
const hasLakeVersion = (lake: ChainLake, { decoder_version }: TierState): boolean =>
  decoder_version === tierVersion(lake, decoder_version.split("-").at(-1) as Balances);

export async function readState(session: Session, chainId: number): Promise<TierState | undefined> {
  return (
    await session.query("SELECT to_json(served_status) AS state FROM served_status WHERE chain_id = $1", [chainId])
  ).rows[0]?.state;
}

/** Whether the tier was made by other decoders, or the lake now holds blocks that it has passed over. */
export const isOutdated = (lake: ChainLake, state: TierState): boolean =>
  !hasLakeVersion(lake, state) || state.skipped.some((gap) => lake.plan.current.some((span) => overlap(span, gap)));

export function completeness(lake: ChainLake, state: TierState, safe?: { number: number; timestamp?: number }) {
  const lake_complete = isLakeComplete(lake, safe);
  const balances_complete = state.skipped.every(({ to }) => to < lake.settings.start);
  const isCurrent = hasLakeVersion(lake, state) && state.block_number >= (lake.plan.held.at(-1)?.to ?? 0);
  return { lake_complete, balances_complete, complete: lake_complete && balances_complete && isCurrent };
}

export async function writeState(session: Session, lake: ChainLake, state: TierState): Promise<void> {
  const history_from_block = state.skipped[0]?.from === 0 ? state.skipped[0].to + 1 : 0;
  const vouched = completeness(lake, state, state.safe_block === null ? undefined : { number: state.safe_block });
  const row = { ...state, ...vouched, chain_id: lake.chainId, history_from_block, updated_at: new Date() };
  await session.query("DELETE FROM served_status WHERE chain_id = $1", [lake.chainId]);
  await session.query("INSERT INTO served_status SELECT * FROM json_populate_record(NULL::served_status, $1)", [
    JSON.stringify(row),
  ]);
}

/** Undoes every block above `number`. */
export async function rollBack(session: Session, chainId: number, number: number): Promise<void> {
  await rollBackBalances(session, chainId, number);
  for (const table of BLOCK_TABLES)
    await session.query(`DELETE FROM ${table} WHERE chain_id = $1 AND block_number > $2`, [chainId, number]);
}

/** Deletes, where truncating would lock readers out and take other chains too. */
export async function clear(session: Session, chainId: number): Promise<void> {
  const others = [
    "token_balances",
    "served_tokens",
    "served_daily_active",
    "served_daily_metrics",
    "served_partitions",
    "served_status",
  ];
  for (const table of [...BLOCK_TABLES, ...others])
    await session.query(`DELETE FROM ${table} WHERE chain_id = $1`, [chainId]);
}
