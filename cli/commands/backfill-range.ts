import { requireSafe } from "../../lib/chain/connect.ts";
import type { ChainNode } from "../../lib/chain/node.ts";
import { UsageError, VarveError } from "../../lib/errors.ts";
import { count, duration, some } from "../../lib/format.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { cutByBatch, partName } from "../../lib/lake/grid.ts";
import { buffersOf, type Run } from "../../lib/lake/runs.ts";
import { assumeSettings } from "../../lib/lake/settings.ts";
import { checkSource } from "../../lib/lake/source-check.ts";
import { endProgress, log } from "../../lib/log.ts";
import { progressBar } from "../../lib/progress.ts";
import { overlap, rangeText, type Span, sizeOf } from "../../lib/spans.ts";
import { activityOf } from "../../lib/status/activity.ts";
import { tableText } from "../../lib/table.ts";
import { backfill, missingSpans, type Shard } from "../../services/backfill/backfill.ts";
import type { Pool } from "../../services/backfill/pool.ts";
import { blocksOfDates, finalBlocks, type Range } from "../../services/backfill/range.ts";
import { type Chain, chainsOf, DEFAULT_CONCURRENCY } from "../chains.ts";
import type { Context, Flags } from "../context.ts";
import { servePage } from "../serving.ts";
import { applySettings, givenSettings, requireNoFailure, writersFor } from "../writing.ts";

export interface BackfillFlags extends Flags {
  blocks?: Range<number>;
  dates?: Range<string>;
  shard?: Shard;
  workers?: number;
  maxRequests?: number;
  patience: number;
  dryRun?: boolean;
}

const MOST_BATCHES_SHOWN = 1000;
const MOST_SPARES = 64;

async function dryRun(lake: ChainLake, node: ChainNode, spans: readonly Span[]): Promise<void> {
  const { settings, catalog } = lake;
  const batches = spans.flatMap((span) => [...cutByBatch(settings.batches, span)]);
  const rows = batches
    .slice(0, MOST_BATCHES_SHOWN)
    .map((batch) => [batch.index, rangeText(batch), partName(settings.batches, batch.from)]);
  const isScoped = settings.scope === "contracts";
  const stored = lake.plan.dates
    .flatMap(({ segments }) => segments)
    .findLast((segment) => spans.some((span) => overlap(span, segment)));
  const { estimateCalls } = await import("../../services/backfill/estimate.ts");
  const calls = await estimateCalls(node, spans, isScoped ? catalog : undefined, stored?.piece.holds);
  const unscanned =
    isScoped && catalog.contracts.factories.length > 0 ? " Children that are not known yet will add to that." : "";
  const table = rows.length
    ? tableText(["batch", "blocks", "file"], rows) + (batches.length > rows.length ? "…\n" : "")
    : "";
  console.log(
    `${table}${count(sizeOf(spans), "block")} in ${count(batches.length, "batch")}: ${isScoped ? "about " : ""}${count(calls, "request")} (JSON-RPC calls).${unscanned}`,
  );
}

async function reportQuietContracts(lake: ChainLake, range: Span): Promise<void> {
  const { quietContracts } = await import("../../lib/query/quiet.ts");
  const quiet = await quietContracts(lake, range);
  if (quiet.length === 0) return;
  const [have, their] = quiet.length > 1 ? ["have", "their addresses"] : ["has", "its address"];
  log.warn(
    `${some(quiet)} ${have} no log in blocks ${range.from} to ${range.to}. If you expected some, check ${their} and the chain.`,
  );
}

async function backfillChain(context: Context, flags: BackfillFlags, chain: Chain, pool: Pool): Promise<void> {
  const started = performance.now();
  const rpc = await chain.rpc({ patienceMs: flags.patience * 1000, maxCalls: flags.maxRequests });
  const lake = await chain.lake(flags.dryRun ? "read" : "write");
  activityOf(lake.chainId).rpc = rpc;
  const given = await givenSettings(context, chain, lake, chain.finality);
  const node = await chain.node(rpc, lake.settings);
  const safe = await requireSafe(node, chain.finality);
  const range = flags.blocks ? finalBlocks(flags.blocks, safe) : await blocksOfDates(node, flags.dates!, safe);
  await checkSource(lake, node, safe.number);
  if (flags.dryRun) return dryRun(assumeSettings(lake, given), node, missingSpans(lake, range, flags.shard));

  const newWriter = await writersFor(context, lake);
  await applySettings(lake, given);
  const total = sizeOf(missingSpans(lake, range, flags.shard));
  const advance = progressBar(`chain ${lake.chainId}`, total, "blocks");
  const onStored = (run: Run): void => {
    advance(sizeOf([run]));
    if (pool.spares.length < MOST_SPARES) pool.spares.push(...buffersOf(run));
  };
  log.info(
    { chain: lake.chainId },
    `Chain ${lake.chainId}, blocks ${range.from} to ${range.to}: ${count(total, "block")} to fetch into ${lake.storage.location}.`,
  );
  const writer = await newWriter();
  try {
    const concurrency = flags.concurrency ?? DEFAULT_CONCURRENCY;
    const running = backfill(writer, {
      node,
      safe,
      range,
      shard: flags.shard,
      concurrency,
      fetch: pool.fetcher(node, lake.settings.batches),
      onStored,
    });
    // DuckDB loads while the first blocks are on their way.
    if (total > 0) setTimeout(() => lake.workshop.engine.start().catch(() => {}), 20);
    await running;
    await writer.finish();
  } finally {
    await writer.idle();
    endProgress();
  }
  context.signal.throwIfAborted();
  const dates = lake.plan.dates.filter(({ held }) => held.some((span) => overlap(span, range)));
  const open = dates.filter(({ day }) => !day.span).map(({ dt }) => dt);
  if (lake.settings.scope === "contracts" && !flags.shard) await reportQuietContracts(lake, range);
  const stillOpen = open.length
    ? `; not whole yet, so open: ${open.length > 3 ? count(open.length, "date") : open.join(", ")}`
    : "";
  const took = `${duration((performance.now() - started) / 1000)} with ${count(rpc.callsMade, "request")}`;
  log.info(
    { chain: lake.chainId },
    `Stored ${count(total, "block")} in ${took}. Published: ${count(dates.length - open.length, "date")}${stillOpen}.`,
  );
  if (!flags.rawOnly) requireNoFailure(lake, ({ dt }) => dates.some((date) => date.dt === dt));
}

export async function backfillChains(context: Context, flags: BackfillFlags, pool: Pool): Promise<void> {
  const chains = await chainsOf(context);
  if (chains.length > 1 && flags.blocks)
    throw new UsageError("varve.yaml has several chains. Say whose blocks these are with --chain.");
  await servePage(context, chains);
  try {
    for (const chain of chains) await backfillChain(context, flags, chain, pool);
  } catch (error) {
    throw context.signal.aborted
      ? new VarveError("Stopped before the end. What was fetched is kept: run the same command again to go on.")
      : error;
  }
}
