import { RAW_VERSION } from "../catalog/catalog.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { rowsIn } from "../lake/partitions.ts";
import type { DatePlan } from "../lake/plan.ts";

export const MANIFEST_SCHEMA = {
  dataset: "VARCHAR",
  chain_id: "BIGINT",
  dt: "DATE",
  from_block: "BIGINT",
  to_block: "BIGINT",
  row_count: "BIGINT",
  checksum: "VARCHAR",
  decoder_version: "VARCHAR",
  status: "VARCHAR",
  attempts: "INTEGER",
  built_at: "TIMESTAMP",
  previous_checksum: "VARCHAR",
  checks: "VARCHAR",
  error: "VARCHAR",
};

export type ManifestRow = ReturnType<typeof manifestRows>[number];

/** A published date's rows. A date that is still open has none. */
export function manifestRows(lake: ChainLake, { day, statuses }: DatePlan, datasets?: readonly string[]) {
  const proved = day.parts.filter(({ checks }) => checks.length > 0);
  const checks = [
    "parent_links",
    ...(proved[0]?.checks ?? []).filter((check) => proved.every((part) => part.checks.includes(check))),
  ];
  if (day.parts.some(({ isSearched }) => isSearched)) checks[0] = "absence_unproved";
  return Object.entries(statuses)
    .filter(([dataset]) => datasets?.includes(dataset) ?? true)
    .map(([dataset, { status }]) => {
      const partition = day.partitions[dataset];
      const built = partition?.built;
      return {
        dataset,
        chain_id: lake.chainId,
        dt: day.dt,
        from_block: day.span!.from,
        to_block: day.span!.to,
        row_count: built ? rowsIn(partition) : null,
        checksum: built?.checksum ?? null,
        decoder_version: partition?.version ?? lake.catalog.tables.get(dataset)?.version ?? RAW_VERSION,
        status,
        attempts: partition?.attempts ?? 0,
        built_at: built?.at ?? null,
        previous_checksum: built?.previousChecksum ?? null,
        checks: checks.join(),
        error: status === "failed" ? partition!.failure!.reason : null,
      };
    });
}
