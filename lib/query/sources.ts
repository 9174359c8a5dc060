import type { ChainLake } from "../lake/chain-lake.ts";
import { isWhole, visible } from "../lake/cover.ts";
import type { DatePlan } from "../lake/plan.ts";
import type { DataFile } from "../lake/records.ts";
import type { Span } from "../spans.ts";

/** One file of a table, as a reader takes it. */
export interface Source extends Span {
  lake: ChainLake;
  dt: string;
  file: DataFile;
  /** Whether only the blocks of the span count, since a newer slice holds the file's others. */
  isTrimmed: boolean;
  isOutdated: boolean;
  insertedAt: string;
}

/** A table's files: those of published dates, and for raw and decoded tables those of open dates too. */
export function sourcesOf(lake: ChainLake, table: string, dates = lake.plan.dates): Source[] {
  const { version, layer } = lake.catalog.tables.get(table) ?? {};
  return dates.flatMap(({ dt, day, segments, statuses }): Source[] => {
    const partition = day.partitions[table];
    if (!day.span) {
      return segments.flatMap((segment) => {
        const { from, to, piece } = segment;
        const file = piece.files[table];
        // A slice does not record its files' versions.
        return file
          ? {
              lake,
              dt,
              file,
              from,
              to,
              isTrimmed: !isWhole(segment),
              isOutdated: layer === "decoded",
              insertedAt: piece.storedAt,
            }
          : [];
      });
    }
    // A model's columns may follow those of its inputs, so its own version does not vouch for them.
    const isOutdated =
      layer === "curated"
        ? statuses[table]?.status !== "done"
        : version !== undefined && partition?.version !== version;
    const parts = visible(day, lake.settings.batches);
    return Object.values(partition?.files ?? {}).map((file) => {
      const { from, to } = parts.find(({ piece }) => piece.files[table] === file) ?? day.span!;
      return {
        lake,
        dt,
        file,
        from,
        to,
        isTrimmed: false,
        isOutdated,
        insertedAt: partition!.built!.at,
      };
    });
  });
}

/** The dates on which a table is not what the lake's settings and raw rows would make it. */
export function unbuiltDates(lake: ChainLake, table: string): string[] {
  const { layer } = lake.catalog.tables.get(table) ?? {};
  const lacks = lake.plan.dates.filter(({ day, statuses, hasStaleSlices }) =>
    day.span ? ["pending", "failed"].includes(statuses[table]?.status ?? "") : layer === "decoded" && hasStaleSlices,
  );
  return lacks.map(({ dt }) => dt);
}

/** When each of a table's dates was last written. */
export function loadsOf(lake: ChainLake, dataset: string, dates: readonly DatePlan[]): Record<string, unknown>[] {
  return dates.flatMap(({ dt, day }) => {
    const stored = day.slices.filter(({ files }) => dataset in files).map(({ storedAt }) => storedAt);
    const inserted_at = day.span ? day.partitions[dataset]?.built?.at : stored.sort().at(-1);
    return inserted_at ? { dataset, chain_id: lake.chainId, dt, inserted_at } : [];
  });
}
