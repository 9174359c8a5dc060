import { addDays, datesBetween } from "../dates.ts";
import { CONTRACT_DECODER_PREFIX } from "../decoders/events.ts";
import { count, some } from "../format.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { rangeText, type Span, sizeOf, subtract } from "../spans.ts";
import { isStreaming } from "./completeness.ts";
import { partitionsWith } from "./partitions.ts";

export interface Finding {
  /** A problem fails `status --check`; a note does not. */
  level: "problem" | "note";
  text: string;
  command?: string;
}

export interface UndecodedCount {
  /** The configured name, or null for a log in the shape of a built-in table's event. */
  name: string | null;
  contract: string;
  topic0: string;
  count: number;
  first_date: string;
}

const MOST_UNDECODED = 100;
const MOST_GAPS = 20;

function undecodedOf(lake: ChainLake): UndecodedCount[] {
  const totals = new Map<string, UndecodedCount>();
  for (const { dt, segments } of lake.plan.dates) {
    for (const { id } of lake.catalog.decoders) {
      const name = id.startsWith(CONTRACT_DECODER_PREFIX) ? id.slice(CONTRACT_DECODER_PREFIX.length) : null;
      for (const [kind, logs] of segments.flatMap(({ piece }) => Object.entries(piece.undecoded?.[id]?.counts ?? {}))) {
        const [contract, topic0] = kind.split("/") as [string, string];
        if (!totals.has(id + kind)) totals.set(id + kind, { name, contract, topic0, count: 0, first_date: dt });
        totals.get(id + kind)!.count += logs;
      }
    }
  }
  return [...totals.values()]
    .sort((a, b) => Number(!a.name) - Number(!b.name) || b.count - a.count)
    .slice(0, MOST_UNDECODED);
}

const backfillOf = (span: Span): string => `varve backfill --blocks ${rangeText(span)}`;

/** All that the lake's records say of one chain. */
export function lakeReport(lake: ChainLake) {
  const { dates, held, current } = lake.plan;
  // Ethereum's genesis is dated 1970, and the decades after it are not missing.
  const [first, last] = [dates.find(({ dt }) => dt > "1970-01-01"), dates.at(-1)];
  const published = new Set(dates.filter(({ day }) => day.span).map(({ dt }) => dt));
  const missing_dates = first ? datesBetween(first.dt, last!.dt).filter((dt) => !published.has(dt)) : [];
  const [failed, pending, running] = (["failed", "pending", "running"] as const).map((status) =>
    partitionsWith(lake, status),
  );
  const undecoded = undecodedOf(lake);
  const findings: Finding[] = [];
  const add = (level: Finding["level"], text: string, command?: string): number =>
    findings.push({ level, text, command });

  const start = { from: lake.settings.start, to: (held[0]?.from ?? 0) - 1 };
  if (start.from <= start.to)
    add(
      start.from ? "problem" : "note",
      `History starts at block ${start.to + 1}, not at block ${start.from}.`,
      backfillOf(start),
    );
  if (
    first &&
    !first.day.span &&
    !first.whole &&
    first.segments[0]?.from === held[0]!.from &&
    start.to >= 0 &&
    first !== last
  ) {
    add(
      "note",
      `${first.dt} stays open until its first blocks are stored.`,
      `varve backfill --dates ${first.dt}:${addDays(first.dt, 1)}`,
    );
  }
  const gaps = held.length ? subtract({ from: held[0]!.from, to: held.at(-1)!.to }, held) : [];
  for (const gap of gaps.slice(0, MOST_GAPS))
    add("problem", `Blocks ${gap.from} to ${gap.to} are missing.`, backfillOf(gap));
  if (gaps.length > MOST_GAPS)
    add(
      "problem",
      `There are ${gaps.length - MOST_GAPS} more gaps.`,
      backfillOf({ from: gaps[0]!.from, to: gaps.at(-1)!.to }),
    );
  for (const span of held.flatMap((each) => subtract(each, current))) {
    add(
      "problem",
      `Blocks ${span.from} to ${span.to} were stored under other contracts, scope or traces.`,
      backfillOf(span),
    );
  }
  for (const { brokenAt } of dates)
    if (brokenAt !== undefined)
      add("problem", `Block ${brokenAt} does not link to the block before it.`, "varve verify --repair");
  for (const dataset of new Set(failed!.map((partition) => partition.dataset))) {
    const own = failed!.filter((partition) => partition.dataset === dataset);
    add(
      "problem",
      `${dataset} failed on ${some(own.map(({ dt }) => dt))}: ${own[0]!.error}`,
      `varve build --dataset ${dataset}`,
    );
  }
  const unfinished = dates
    .filter(({ needsStoring, needsBuilding }) => needsStoring || needsBuilding)
    .map(({ dt }) => dt);
  if (unfinished.length > 0)
    add(
      isStreaming(lake) && unfinished.length <= 2 ? "note" : "problem",
      `There is work pending for ${some(unfinished)}.`,
      "varve build",
    );
  for (const { name, contract, topic0, count: logs, first_date } of undecoded
    .filter((kind) => kind.name)
    .slice(0, 10)) {
    add(
      "note",
      `${count(logs, "log")} of ${name} (${contract}) with topic0 ${topic0} did not decode, from ${first_date} on. Add the event to its ABI.`,
      "varve build",
    );
  }

  const lastPiece = dates.findLast(({ segments }) => segments.length > 0)?.segments.at(-1)!.piece;
  return {
    lake_height: lastPiece?.to ?? null,
    lake_timestamp: lastPiece?.timestamp ?? null,
    scope: lake.settings.scope,
    blocks: sizeOf(held),
    spans: held,
    published_dates: published.size,
    open_dates: dates.filter(({ day }) => !day.span).map(({ dt }) => dt),
    missing_dates,
    partitions: {
      done: partitionsWith(lake, "done").length,
      pending: pending!.length,
      running: running!.length,
      failed: failed!.length,
    },
    failed: failed!,
    undecoded,
    findings,
  };
}
