import type { ChainLake } from "../lake/chain-lake.ts";
import { emptyPartition, rowsIn } from "../lake/partitions.ts";
import type { DatePlan } from "../lake/plan.ts";
import type { Partition } from "../lake/records.ts";
import type { Status } from "../lake/statuses.ts";

function checksOf({ day }: DatePlan): string {
  const proved = day.parts.filter(({ checks }) => checks.length > 0);
  return [
    day.parts.some(({ isSearched }) => isSearched) ? "absence_unproved" : "parent_links",
    ...(proved[0]?.checks ?? []).filter((check) => proved.every((part) => part.checks.includes(check))),
  ].join();
}

function rowOf(lake: ChainLake, date: DatePlan, dataset: string, status: Status, partition?: Partition) {
  const built = partition?.built;
  return {
    dataset,
    chain_id: lake.chainId,
    dt: date.dt,
    from_block: date.day.span!.from,
    to_block: date.day.span!.to,
    row_count: built ? rowsIn(partition) : null,
    checksum: built?.checksum ?? null,
    decoder_version: partition?.version ?? lake.catalog.table(dataset)!.version,
    status,
    attempts: partition?.attempts ?? 0,
    built_at: built?.at ?? null,
    previous_checksum: built?.previousChecksum ?? null,
    checks: checksOf(date),
    error: status === "failed" ? partition!.failure!.reason : null,
  };
}

export type ManifestRow = ReturnType<typeof rowOf>;

/** A published date's rows: for `datasets`, or else for its listed tables. A date that is still open has none. */
export function manifestRows(lake: ChainLake, date: DatePlan, datasets?: readonly string[]): ManifestRow[] {
  const { statuses } = date;
  return [...(datasets?.map((name) => [name, statuses.of(name)] as const) ?? statuses.listed)].flatMap(
    ([dataset, status]) => (status ? rowOf(lake, date, dataset, status, statuses.partition(dataset)) : []),
  );
}

/** The row that each of a date's unlisted tables has, but for its name and version. */
export const unlistedRow = (lake: ChainLake, date: DatePlan): ManifestRow[] =>
  date.day.span ? [rowOf(lake, date, "", date.statuses.ofUnlisted, emptyPartition(date.day, ""))] : [];

export const TABLES_SCHEMA = { dataset: "VARCHAR", chain_id: "BIGINT", decoder_version: "VARCHAR" };

/** The tables that a date may leave unlisted. */
export const contractTables = ({ catalog, chainId }: ChainLake): Record<string, unknown>[] =>
  [...catalog.tables].flatMap(([dataset, table]) =>
    table.contract ? { dataset, chain_id: chainId, decoder_version: table.version } : [],
  );

/**
 * SQL for a row for each table and date, from the relations `listed`, `unlisted` and `contract_tables`. Thousands of
 * quiet tables on thousands of dates are thus multiplied by the engine, and only as far as a query asks.
 */
export function everyRow(columns: readonly string[]): string {
  const sourced = columns.map((name) => `${name in TABLES_SCHEMA ? "t" : "d"}.${name} AS ${name}`);
  return `SELECT ${columns.join(", ")} FROM listed UNION ALL SELECT ${sourced.join(", ")}
    FROM unlisted AS d JOIN contract_tables AS t ON t.chain_id = d.chain_id
    LEFT JOIN listed AS l ON l.dataset = t.dataset AND l.chain_id = t.chain_id AND l.dt = d.dt WHERE l.dataset IS NULL`;
}
