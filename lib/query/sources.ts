import { rawLogs } from "../../schemas/raw.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { isWhole } from "../lake/cover.ts";
import { hasOldLayout, isDecoded } from "../lake/freshness.ts";
import { partName } from "../lake/grid.ts";
import type { DatePlan } from "../lake/plan.ts";
import type { DataFile, Day } from "../lake/records.ts";
import type { Span } from "../spans.ts";

/** One file of a table, as a reader takes it. */
export interface Source extends Span {
  lake: ChainLake;
  dt: string;
  file: DataFile;
  /** Whether only the blocks of the span count, since a newer slice holds the file's others. */
  isTrimmed: boolean;
  isOutdated: boolean;
}

function slicesOf(lake: ChainLake, table: string, { dt, segments }: DatePlan): Source[] {
  return segments.flatMap((segment) => {
    const { from, to, piece } = segment;
    const file = piece.files[table];
    if (!file?.rows) return [];
    // A slice does not record its files' versions.
    const isOutdated = table.startsWith("decoded_") || hasOldLayout(file, table, lake.catalog);
    return { lake, dt, file, from, to, isTrimmed: !isWhole(segment), isOutdated };
  });
}

function partsOf(lake: ChainLake, table: string, { dt, day, statuses }: DatePlan): Source[] {
  const partition = day.partitions[table];
  const files = Object.entries(partition?.files ?? {}).filter(([, { rows }]) => rows > 0);
  if (files.length === 0) return [];
  const { version, layer } = lake.catalog.table(table) ?? {};
  // A model's columns may follow those of its inputs, so its own version does not vouch for them.
  const isOther =
    layer === "curated" ? statuses.of(table) !== "done" : version !== undefined && partition!.version !== version;
  const hasParts = /^(raw|decoded)_/.test(table);
  const spans = new Map(hasParts ? day.parts.map((part) => [partName(lake.settings.batches, part.from), part]) : []);
  return files.map(([name, file]) => {
    const { from, to } = spans.get(name) ?? day.span!;
    const isOutdated = isOther || hasOldLayout(file, table, lake.catalog);
    return { lake, dt, file, from, to, isTrimmed: false, isOutdated };
  });
}

/** Whether a date's files of a table, the latest or the last good ones, lie in their folder for any engine to read. */
export const isPlaced = ({ span, placing }: Day, table: string): boolean =>
  span !== undefined && !placing.includes(table);

/** A table's files that have rows: those of published dates, and for raw and decoded tables those of open dates too. */
export const sourcesOf = (lake: ChainLake, table: string, dates = lake.plan.dates): Source[] =>
  dates.flatMap((date) => (date.day.span ? partsOf : slicesOf)(lake, table, date));

/** The dates on which a table is not what the lake's settings and raw rows would make it. */
export function unbuiltDates({ catalog, plan }: ChainLake, table: string): string[] {
  const isDecodedTable = catalog.tables.get(table)?.layer === "decoded";
  const lacks = plan.dates.filter(({ day, statuses, segments }) =>
    day.span
      ? ["pending", "failed"].includes(statuses.of(table) ?? "")
      : isDecodedTable && segments.some(({ piece }) => !isDecoded(piece, table, catalog)),
  );
  return lacks.map(({ dt }) => dt);
}

/** When a table's date was last written. With no `table`, that is asked of the date's unlisted ones. */
export function insertedAt(
  { catalog }: ChainLake,
  { day, statuses }: DatePlan,
  table = rawLogs.name,
): string | undefined {
  if (day.span) return statuses.partition(table)?.built?.at;
  const isOfContract = catalog.tables.get(table)?.contract !== undefined;
  const slices = day.slices.filter(
    (slice) => table in slice.files || (isOfContract && isDecoded(slice, table, catalog)),
  );
  return slices
    .map(({ storedAt }) => storedAt)
    .sort()
    .at(-1);
}
