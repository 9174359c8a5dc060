import { UsageError } from "../../lib/errors.ts";
import { count } from "../../lib/format.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { staleOutputs } from "../../lib/lake/freshness.ts";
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
  if (unknown) throw new UsageError(`There is no dataset ${unknown}. They are: ${[...tables.keys()].join(", ")}.`);
  const needed = new Set(names);
  for (const name of needed) for (const input of tables.get(name)?.inputs ?? []) needed.add(input);
  return needed;
}

/** What is not done, as `[dataset, date, status]`. An open date has no partitions, but its slices are decoded. */
function unbuilt(lake: ChainLake, wants: (dt: string) => boolean, tables?: Set<string>): string[][] {
  const rows = lake.plan.dates
    .filter(({ dt }) => wants(dt))
    .flatMap(({ dt, day, statuses, segments }) => {
      const open = new Set(
        day.span
          ? []
          : segments
              .flatMap(({ piece }) => staleOutputs(piece, lake.catalog))
              .filter((name) => lake.catalog.tables.has(name)),
      );
      return [
        ...Object.entries(statuses).map(([dataset, { status }]) => [dataset, dt, status]),
        ...[...open].map((dataset) => [dataset, dt, "open"]),
      ];
    });
  return rows.filter(([dataset, , status]) => status !== "done" && (tables?.has(dataset!) ?? true));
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
      console.log(
        `${before.length ? tableText(["dataset", "dt", "status"], before) : ""}Chain ${lake.chainId}: ${count(before.length, "partition")} to build.`,
      );
      continue;
    }
    const newWriter = await writersFor(context, lake);
    await applySettings(lake, given);
    const advance = progressBar(`chain ${lake.chainId}`, new Set(before.map(([, dt]) => dt)).size, "dates");
    const writer = await newWriter({
      builder: createBuilder({ tables, retries: true }),
      wants,
      onSettled: () => advance(1),
    });
    await writer.finish().finally(endProgress);
    context.signal.throwIfAborted();
    const left = unbuilt(lake, wants, tables);
    log.info(
      { chain: lake.chainId },
      `Chain ${lake.chainId}: built ${count(Math.max(0, before.length - left.length), "partition")}.`,
    );
    requireNoFailure(lake, (failed) => wants(failed.dt) && (tables?.has(failed.dataset) ?? true));
    if (left.length > 0)
      log.warn(
        `${count(left.length, "partition")} cannot be built from the lake alone. varve status names the backfill.`,
      );
  }
}
