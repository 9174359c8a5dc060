import { addDays, datesBetween } from "../dates.ts";
import { CONTRACT_DECODER_PREFIX } from "../decoders/events.ts";
import type { Service } from "../errors.ts";
import { count, some } from "../format.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { keptFrom, startOf } from "../lake/history.ts";
import { lastPiece } from "../lake/plan.ts";
import { unprovedPieces, unprovedText } from "../lake/unproved.ts";
import { rangeText, type Span, sizeOf, subtract } from "../spans.ts";
import { isStreaming } from "./completeness.ts";
import { countPartitions, type FailedPartition, failedPartitions } from "./partitions.ts";

export interface Finding {
  /** A problem fails `status --check`; a note does not. */
  level: "problem" | "note";
  text: string;
  command?: string;
  /** The service that is at fault, if one is. */
  service?: Service;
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
  const decoded = new Set(lake.settings.contracts.filter(({ abis }) => abis.length > 0).map(({ name }) => name));
  for (const { dt, segments } of lake.plan.dates) {
    for (const [id, { counts }] of segments.flatMap(({ piece }) => Object.entries(piece.decoded ?? {}))) {
      const name = id.startsWith(CONTRACT_DECODER_PREFIX) ? id.slice(CONTRACT_DECODER_PREFIX.length) : null;
      for (const [kind, logs] of name && !decoded.has(name) ? [] : Object.entries(counts)) {
        const [contract, topic0] = kind.split("/") as [string, string];
        if (!totals.has(id + kind)) totals.set(id + kind, { name, contract, topic0, count: 0, first_date: dt });
        totals.get(id + kind)!.count += logs;
      }
    }
  }
  return [...totals.values()].sort((a, b) => Number(!a.name) - Number(!b.name) || b.count - a.count);
}

const backfillOf = (span: Span): string => `varve backfill --blocks ${rangeText(span)}`;
const problem = (text: string, command: string): Finding => ({ level: "problem", text, command });
const note = (text: string, command: string): Finding => ({ level: "note", text, command });

function* historyFindings({ plan, settings }: ChainLake): Generator<Finding> {
  const { dates, held, current } = plan;
  if (held.length === 0) return;
  const whole = { from: held[0]!.from, to: held.at(-1)!.to };
  if (settings.start < whole.from) {
    // Few lakes are meant to go back to genesis, but a start that was configured is a promise.
    const finding = settings.start > 0 ? problem : note;
    const lacking = { from: settings.start, to: whole.from - 1 };
    yield finding(`History starts at block ${whole.from}, not at block ${settings.start}.`, backfillOf(lacking));
  }
  const first = dates[0]!;
  const opensMidway = whole.from > 0 && (first.segments[0]?.piece.dateBefore ?? first.dt) === first.dt;
  if (dates.length > 1 && opensMidway && !first.day.span && !first.whole) {
    const command = `varve backfill --dates ${first.dt}:${addDays(first.dt, 1)}`;
    yield note(`${first.dt} stays open until its first blocks are stored.`, command);
  }
  const gaps = subtract(whole, held);
  for (const gap of gaps.slice(0, MOST_GAPS))
    yield problem(`Blocks ${gap.from} to ${gap.to} are missing.`, backfillOf(gap));
  if (gaps.length > MOST_GAPS) {
    const rest = { from: gaps[MOST_GAPS]!.from, to: gaps.at(-1)!.to };
    yield problem(`The lake has ${count(gaps.length - MOST_GAPS, "more gap")}.`, backfillOf(rest));
  }
  for (const span of held.flatMap((each) => subtract(each, current))) {
    const text = `Blocks ${span.from} to ${span.to} were stored under other contracts, scope or traces.`;
    yield problem(text, backfillOf(span));
  }
  for (const { brokenAt } of dates) {
    if (brokenAt !== undefined)
      yield problem(`Block ${brokenAt} does not link to the block before it.`, "varve verify --repair");
  }
}

function* proofFindings(lake: ChainLake): Generator<Finding> {
  const dates = new Set(unprovedPieces(lake).map(({ dt }) => dt));
  if (dates.size > 0) yield note(unprovedText(some([...dates])), "varve verify --repair");
}

function* childFindings({ plan, catalog }: ChainLake): Generator<Finding> {
  const through = plan.held.at(-1)?.to ?? -1;
  for (const contract of catalog.coverage.unscanned(through)) {
    // The lake's own blocks are looked through by the next writer.
    const [gap] = catalog.coverage.gapsOf(contract, through).flatMap((span) => subtract(span, plan.held));
    if (!gap) continue;
    const text = `Nobody has looked for children of ${contract.name} in blocks ${gap.from} to ${gap.to}, so later dates may lack their logs.`;
    yield problem(text, backfillOf(plan.held.at(-1)!));
  }
}

/** Why `ez_daily_balances` and `token_balances` give null. */
function* balanceFindings(lake: ChainLake): Generator<Finding> {
  const { plan, settings } = lake;
  if (plan.held.length === 0) return;
  const kept = keptFrom(lake);
  if (plan.held.length > 1)
    yield {
      level: "note",
      text: `After a gap, balances and new addresses are null for the contracts that began before it.`,
    };
  const first = plan.held[0]!.from;
  const late = settings.contracts.filter((contract) =>
    contract.addresses.some(
      (address) => startOf(lake, contract, address, 0) < Math.max(first, kept(contract, contract.fromBlock)),
    ),
  );
  const others = settings.scope === "all" && first > 0 ? [late.length > 0 ? "other tokens" : "tokens"] : [];
  if (late.length + others.length === 0) return;
  const whose = [...(late.length > 0 ? [some(late.map(({ name }) => name))] : []), ...others].join(" and ");
  const text = `Balances of ${whose} are null unless the lake holds their creation, since they may have logs before its history of them begins. Backfill to their start, with no later from_block, or give deployed_at: in varve.yaml.`;
  yield { level: "note", text };
}

function* buildFindings(lake: ChainLake, failed: FailedPartition[], undecoded: UndecodedCount[]): Generator<Finding> {
  for (const dataset of new Set(failed.map((partition) => partition.dataset))) {
    const own = failed.filter((partition) => partition.dataset === dataset);
    // Not only this dataset: what is built from it has been waiting too.
    yield problem(`${dataset} failed on ${some(own.map(({ dt }) => dt))}: ${own[0]!.error}`, "varve build");
  }
  const unfinished = lake.plan.dates
    .filter((date) => date.needsStoring || date.statuses.needsBuilding)
    .map(({ dt }) => dt);
  if (unfinished.length > 0) {
    // A live stream is always at work on its latest dates.
    const finding = isStreaming(lake) && unfinished.length <= 2 ? note : problem;
    yield finding(`There is work pending for ${some(unfinished)}.`, "varve build");
  }
  const outdated = lake.plan.dates.filter(({ statuses }) => statuses.needsRewriting).map(({ dt }) => dt);
  if (outdated.length > 0)
    yield note(
      `There are files in an older layout, or rows of removed contracts, on ${some(outdated)}.`,
      "varve build",
    );
  for (const kind of undecoded.filter(({ name }) => name).slice(0, 10)) {
    const logs = `${count(kind.count, "log")} of ${kind.name} (${kind.contract}) with topic0 ${kind.topic0}`;
    yield note(`${logs} did not decode, from ${kind.first_date} on. Add the event to its ABI.`, "varve build");
  }
}

/** All that the lake's records say of one chain. */
export function lakeReport(lake: ChainLake) {
  const { dates, held } = lake.plan;
  // Ethereum's genesis is dated 1970, and the decades after it are not missing.
  const first = dates.find(({ dt }) => dt > "1970-01-01");
  const published = new Set(dates.filter(({ day }) => day.span).map(({ dt }) => dt));
  const failed = failedPartitions(lake);
  const undecoded = undecodedOf(lake);
  const undecodedLogs = new Map(lake.settings.contracts.map(({ name }) => [name, 0]));
  for (const { name, count } of undecoded) if (name) undecodedLogs.set(name, undecodedLogs.get(name)! + count);
  const newest = lastPiece(lake.plan);
  return {
    lake_height: newest?.to ?? null,
    lake_timestamp: newest?.timestamp ?? null,
    scope: lake.settings.scope,
    blocks: sizeOf(held),
    spans: held,
    published_dates: published.size,
    open_dates: dates.filter(({ day }) => !day.span).map(({ dt }) => dt),
    /** The dates between the first and the last that are not published, whether or not they hold blocks. */
    missing_dates: first ? datesBetween(first.dt, dates.at(-1)!.dt).filter((dt) => !published.has(dt)) : [],
    partitions: countPartitions(lake),
    failed,
    undecoded: undecoded.slice(0, MOST_UNDECODED),
    undecoded_by_contract: Object.fromEntries(undecodedLogs),
    findings: [
      ...historyFindings(lake),
      ...proofFindings(lake),
      ...childFindings(lake),
      ...buildFindings(lake, failed, undecoded),
      ...balanceFindings(lake),
    ],
  };
}
