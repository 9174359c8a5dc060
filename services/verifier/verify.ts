import { isDeepStrictEqual } from "node:util";
import { type ChainLake, discard, newId } from "../../lib/lake/chain-lake.ts";
import { partsOf, wholeOf } from "../../lib/lake/cover.ts";
import { merge } from "../../lib/lake/merge.ts";
import { emptyPartition, withParts } from "../../lib/lake/partitions.ts";
import { type DatePlan, locate, planOfDate } from "../../lib/lake/plan.ts";
import type { Day, Piece } from "../../lib/lake/records.ts";
import type { Builder } from "../../lib/lake/settle.ts";
import { rangeText, subtract } from "../../lib/spans.ts";
import { checkFiles, checkSeeds } from "./files.ts";
import { type Finding, remedyFor } from "./finding.ts";
import { checkProofs } from "./proofs.ts";
import { checkTotals } from "./totals.ts";

export interface VerifyOptions {
  wants(dt: string): boolean;
  /** To build each published date again, and compare. */
  builder?: Builder;
  onBlock(): void;
  signal: AbortSignal;
}

/** Seals, decodes and curates a date again, beside the lake. */
async function checkRebuild(lake: ChainLake, { dt, day, statuses }: DatePlan, builder: Builder): Promise<Finding[]> {
  const { catalog } = lake;
  const parts: Piece[] = [];
  for (const part of partsOf(day, catalog.settings.batches))
    parts.push(await builder.decode(lake, catalog, await merge(lake, [wholeOf(part)])));
  const again: Day = { ...day, parts, partitions: withParts({}, parts, catalog, () => true) };
  const partitions = await builder.curate(lake, catalog, again);
  discard(Object.values(partitions).flatMap(({ files }) => Object.values(files)));
  const checksumOf = (partition = emptyPartition(day, "")): string | undefined => partition.built?.checksum;
  const ofContracts = Object.keys(day.partitions).filter((table) => catalog.tables.get(table)?.contract);
  const differing = [...new Set([...Object.keys(partitions), ...ofContracts])].filter(
    (table) => statuses.of(table) === "done" && checksumOf(partitions[table]) !== checksumOf(day.partitions[table]),
  );
  return differing.map((table) => ({
    dt,
    text: `${table} on ${dt} has another checksum when it is built again`,
    ...remedyFor(table, day.span!),
  }));
}

async function checkDate(lake: ChainLake, date: DatePlan, { builder, onBlock }: VerifyOptions): Promise<Finding[]> {
  const { dt, day, segments, brokenAt } = date;
  const findings = await checkFiles(lake, day);
  for (const piece of new Set(segments.map((segment) => segment.piece))) {
    const text = findings.some(({ refetch }) => refetch?.from === piece.from)
      ? undefined
      : await checkProofs(lake, piece, onBlock);
    if (text) findings.push({ dt, text, refetch: { from: piece.from, to: piece.to } });
  }
  if (brokenAt !== undefined) {
    const refetch = {
      from: locate(lake.plan, brokenAt - 1)!.segment.piece.from,
      to: locate(lake.plan, brokenAt)!.segment.piece.to,
    };
    findings.push({ dt, text: `block ${brokenAt} does not link to the block before it`, refetch });
  }
  // Totals and a rebuild would only repeat a fault in the files. A stray file does not disturb them.
  if (findings.some(({ remove }) => !remove)) return findings;
  return [
    ...findings,
    ...(await checkTotals(lake, date)),
    ...(builder && day.span ? await checkRebuild(lake, date, builder) : []),
  ];
}

/** What a live writer has changed meanwhile is no finding: the date is checked again as it now is. */
async function checkLiveDate(lake: ChainLake, dt: string, options: VerifyOptions): Promise<Finding[]> {
  while (true) {
    options.signal.throwIfAborted();
    const date = planOfDate(lake.plan, dt);
    if (!date) return [];
    const checking = checkDate(lake, date, options);
    const isClean = await checking.then(
      (findings) => findings.length === 0,
      () => false,
    );
    if (isClean || isDeepStrictEqual(await lake.reread(dt), date.day)) return checking;
  }
}

/** Everything that is wrong with one chain's lake. */
export async function verify(lake: ChainLake, options: VerifyOptions): Promise<Finding[]> {
  const dates = lake.plan.dates.filter(({ dt }) => options.wants(dt));
  const held = dates.flatMap((date) => date.held);
  const holes = held.length ? subtract({ from: held[0]!.from, to: held.at(-1)!.to }, held) : [];
  const findings: Finding[] = holes.map((hole) => ({
    text: `blocks ${hole.from} to ${hole.to} are missing: run varve backfill --blocks ${rangeText(hole)}`,
  }));
  for (const { dt } of dates) findings.push(...(await checkLiveDate(lake, dt, options)));
  return [...findings, ...(await checkSeeds(lake))];
}

/** Makes damaged derived files stale, so that the builder makes them again, and removes stray ones. */
export async function condemn(lake: ChainLake, findings: readonly Finding[]): Promise<void> {
  await lake.storage.remove(findings.flatMap(({ remove }) => remove ?? []));
  for (const { dt, rebuild: table } of findings.filter(({ rebuild }) => rebuild)) {
    await lake.commit(dt!, (current) => {
      const day = structuredClone(current);
      const partition = day.partitions[table!];
      if (partition?.built) partition.built.inputs = undefined;
      for (const file of Object.values(partition?.files ?? {})) file.inputs = undefined;
      // What says that a contract's table has no rows in a part may be the fault.
      for (const part of lake.catalog.tables.get(table!)?.contract ? day.parts : [])
        part.census = part.decoded = undefined;
      for (const slice of day.slices.filter(({ files }) => files[table!])) {
        slice.id = newId();
        slice.files[table!]!.inputs = undefined;
      }
      return day;
    });
  }
}
