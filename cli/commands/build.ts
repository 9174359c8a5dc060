import { UsageError } from "../../lib/errors.ts";
import { count, some } from "../../lib/format.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { DatePlan } from "../../lib/lake/plan.ts";
import { assumeSettings } from "../../lib/lake/settings.ts";
import { endProgress, log } from "../../lib/log.ts";
import { progressBar } from "../../lib/progress.ts";
import { tableText } from "../../lib/table.ts";
import { createBuilder } from "../../services/builder/builder.ts";
import { storedChains } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { applySettings, givenSettings, requireNoFailure, writersFor } from "../writing.ts";

interface BuildFlags {
  dryRun?: boolean;
  dataset?: string[];
  dates?: { start?: string; end?: string };
}

/** The tables that were asked for, with all that they are built from. */
function withInputs(lake: ChainLake, names: readonly string[]): Set<string> {
  const { tables } = lake.catalog;
  const unknown = names.find((name) => !tables.has(name));
  if (unknown) throw new UsageError(`There is no dataset ${unknown}. They are: ${some([...tables.keys()], 50)}.`);
  const needed = new Set(names);
  for (const name of needed) for (const input of tables.get(name)?.inputs ?? []) needed.add(input);
  return needed;
}

const MOST_ROWS_SHOWN = 10_000;

/** What is not done on one date, as `[dataset, status]`. An open date has no partitions, but its slices are decoded. */
function unbuiltOf({ catalog }: ChainLake, { day, statuses }: DatePlan): [string, string][] {
  if (!day.span) return [...statuses.undecoded].map((dataset) => [dataset, "open"]);
  const { listed, ofUnlisted } = statuses;
  const unlisted = ofUnlisted === "done" ? [] : [...catalog.tables.keys()].filter((name) => !listed.has(name));
  return [...listed, ...unlisted.map((name): [string, string] => [name, ofUnlisted])].filter(
    ([, status]) => status !== "done",
  );
}

/** The partitions that are not done, the first of them as rows; and the dates that have any work, or need rewriting. */
function unbuilt(lake: ChainLake, wants: (dt: string) => boolean, tables?: Set<string>) {
  const found = { count: 0, rows: [] as string[][], dates: 0, outdated: 0 };
  for (const date of lake.plan.dates.filter(({ dt }) => wants(dt))) {
    const own = unbuiltOf(lake, date).filter(([dataset]) => tables?.has(dataset) ?? true);
    for (const [dataset, status] of own)
      if (found.count++ < MOST_ROWS_SHOWN) found.rows.push([dataset, date.dt, status]);
    found.outdated += Number(date.statuses.needsRewriting);
    found.dates += Number(own.length > 0 || date.statuses.needsRewriting);
  }
  return found;
}

export default async function (context: Context, { dryRun, dataset, dates }: BuildFlags): Promise<void> {
  const wants = (dt: string): boolean => dt >= (dates?.start ?? "") && dt < (dates?.end ?? "z");
  const chains = await storedChains(context, true);
  await servePage(context, chains);
  for (const chain of chains) {
    const lake = await chain.lake(dryRun ? "read" : "write");
    const given = await givenSettings(context, chain, lake);
    const preview = assumeSettings(await (await context.lake("read")).chain(lake.chainId), given);
    const tables =
      dataset &&
      withInputs(
        preview,
        dataset.flatMap((names) => names.split(",")),
      );
    const before = unbuilt(preview, wants, tables);
    if (dryRun) {
      const rest = before.count > before.rows.length ? "…\n" : "";
      const table = before.count > 0 ? tableText(["dataset", "dt", "status"], before.rows) + rest : "";
      const rewrites = before.outdated > 0 ? `, and ${count(before.outdated, "date")} to rewrite` : "";
      console.log(`${table}Chain ${lake.chainId}: ${count(before.count, "partition")} to build${rewrites}.`);
      continue;
    }
    const newWriter = await writersFor(context, lake);
    await applySettings(lake, given);
    const advance = progressBar(`chain ${lake.chainId}`, before.dates, "dates");
    const writer = await newWriter({
      builder: createBuilder(tables),
      isThorough: true,
      wants,
      onSettled: () => advance(1),
    });
    await writer.finish().finally(endProgress);
    context.signal.throwIfAborted();
    const left = unbuilt(lake, wants, tables);
    const built = count(Math.max(0, before.count - left.count), "partition");
    const rewrote =
      before.outdated > left.outdated ? `, and rewrote ${count(before.outdated - left.outdated, "date")}` : "";
    log.info({ chain: lake.chainId }, `Chain ${lake.chainId}: built ${built}${rewrote}.`);
    requireNoFailure(lake, (failed) => wants(failed.dt) && (tables?.has(failed.dataset) ?? true));
    if (left.count > 0)
      log.warn(
        `${count(left.count, "partition")} cannot be built from the lake alone. varve status names the backfill.`,
      );
  }
}
