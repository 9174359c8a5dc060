import { addDays, datesBetween } from "../../lib/dates.ts";
import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { runsOf } from "../../lib/lake/cover.ts";
import { filledFiles } from "../../lib/lake/partitions.ts";
import { type DatePlan, planOfDate } from "../../lib/lake/plan.ts";
import type { Status } from "../../lib/lake/statuses.ts";
import { manifestRows } from "../../lib/manifest/rows.ts";
import { chartsVersion } from "./charts.ts";

const WORST_FIRST = ["failed", "missing", "pending", "running", "open", "done"];
const MOST_DATASETS = 100;

function worstOf(date: DatePlan | undefined): string {
  if (!date?.day.span) return date ? "open" : "missing";
  return WORST_FIRST.find((status) => date.statuses.counts[status as Status] > 0) ?? "done";
}

/** Where there are too many tables to show, those of contracts are chosen by what they have on these dates. */
function datasetsFor({ catalog }: ChainLake, dates: readonly (DatePlan | undefined)[]): string[] {
  const names = [...catalog.tables.keys()];
  if (names.length <= MOST_DATASETS) return names;
  const filled = new Set(dates.flatMap((date) => Object.keys(date?.day.partitions ?? {})));
  const chosen = new Set(
    [...catalog.fixed, ...names.filter((name) => filled.has(name))].slice(
      0,
      Math.max(MOST_DATASETS, catalog.fixed.length),
    ),
  );
  return names.filter((name) => chosen.has(name));
}

/** Each month's worst status, and each dataset's on each date of one month. A date with no partitions is open or missing. */
export function calendarOf(lake: ChainLake, asked: string | null) {
  // Ethereum's genesis is dated 1970, and the decades after it are not missing.
  const planned = new Map(lake.plan.dates.filter(({ dt }) => dt > "1970-01-01").map((date) => [date.dt, date]));
  const known = [...planned.keys()];
  const all = known.length > 0 ? datesBetween(addDays(known[0]!, -1), addDays(known.at(-1)!, 1)) : [];
  const months = runsOf(all, (a, b) => a.slice(0, 7) === b.slice(0, 7));
  const dates = months.find(([first]) => first!.slice(0, 7) === asked) ?? months.at(-1) ?? [];
  const shown = dates.map((dt) => planned.get(dt));
  const datasets = datasetsFor(lake, shown);
  return {
    months: months.map((each) => {
      const statuses = new Set(each.map((dt) => worstOf(planned.get(dt))));
      return { month: each[0]!.slice(0, 7), status: WORST_FIRST.find((status) => statuses.has(status)) };
    }),
    first_date: all[0] ?? null,
    last_date: all.at(-1) ?? null,
    dates,
    datasets: datasets.map((name) => ({
      name,
      statuses: shown.map((date) => (date ? (date.statuses.of(name) ?? "open") : "missing")),
    })),
    hidden_datasets: lake.catalog.tables.size - datasets.length,
    names: lake.settings.contracts.map(({ name }) => name),
    scope: lake.settings.scope,
    charts_version: chartsVersion(lake),
  };
}

/** A partition's manifest row, files and lineage; for a date that is not published, the blocks that it holds. */
export function partitionOf(lake: ChainLake, dataset: string, dt: string) {
  const { tables } = lake.catalog;
  const table = tables.get(dataset);
  if (!table) throw new UsageError("The lake has no such dataset.");
  const date = planOfDate(lake.plan, dt);
  if (!date?.day.span) return { dataset, dt, status: date ? "open" : "missing", held: date?.held ?? [] };
  const { day, statuses } = date;
  const relative = (name: string) => ({
    dataset: name,
    status: statuses.of(name) ?? null,
    checksum:
      statuses.partition(name)?.built?.checksum ??
      lake.settings.seeds.find((seed) => seed.name === name)?.file.checksum ??
      null,
  });
  const files = filledFiles(day.partitions[dataset]);
  return {
    ...manifestRows(lake, date, [dataset])[0]!,
    definition: table.model?.definition,
    files: files.map(({ key, rows, bytes, sha256 }) => ({ key, rows, bytes, sha256 })),
    inputs: table.inputs.map(relative),
    dependants: datasetsFor(lake, [date])
      .filter((name) => tables.get(name)!.inputs.includes(dataset))
      .map(relative),
  };
}
