import { addDays, datesBetween } from "../../lib/dates.ts";
import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { manifestRows } from "../../lib/manifest/rows.ts";
import { chartsVersion } from "./charts.ts";

/** Each dataset's status on each date from the first to the last. A date with no partitions is open or missing. */
export function calendarOf(lake: ChainLake) {
  // Ethereum's genesis is dated 1970, and the decades after it are not missing.
  const planned = new Map(lake.plan.dates.filter(({ dt }) => dt > "1970-01-01").map((date) => [date.dt, date]));
  const known = [...planned.keys()];
  const dates = known.length > 0 ? datesBetween(addDays(known[0]!, -1), addDays(known.at(-1)!, 1)) : [];
  const statusOf = (dataset: string, dt: string): string => {
    const date = planned.get(dt);
    return date ? (date.statuses[dataset]?.status ?? "open") : "missing";
  };
  return {
    dates,
    datasets: [...lake.catalog.tables.keys()].map((name) => ({
      name,
      statuses: dates.map((dt) => statusOf(name, dt)),
    })),
    names: lake.settings.contracts.map(({ name }) => name),
    charts_version: chartsVersion(lake),
  };
}

/** A partition's manifest row, files and lineage; for a date that is not published, the blocks that it holds. */
export function partitionOf(lake: ChainLake, dataset: string, dt: string) {
  const { tables } = lake.catalog;
  const table = tables.get(dataset);
  if (!table) throw new UsageError("The lake has no such dataset.");
  const date = lake.plan.dates.find((each) => each.dt === dt);
  if (!date?.day.span) return { dataset, dt, status: date ? "open" : "missing", held: date?.held ?? [] };
  const { day, statuses } = date;
  const relative = (name: string) => ({
    dataset: name,
    status: statuses[name]?.status ?? null,
    checksum:
      day.partitions[name]?.built?.checksum ??
      lake.settings.seeds.find((seed) => seed.name === name)?.file.checksum ??
      null,
  });
  const files = Object.values(day.partitions[dataset]?.files ?? {});
  return {
    ...manifestRows(lake, date, [dataset])[0]!,
    definition: table.model?.definition,
    files: files.map(({ key, rows, bytes, sha256 }) => ({ key, rows, bytes, sha256 })),
    inputs: table.inputs.map(relative),
    dependants: [...tables].filter(([, { inputs }]) => inputs.includes(dataset)).map(([name]) => relative(name)),
  };
}
