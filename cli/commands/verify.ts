import { requireSafe } from "../../lib/chain/connect.ts";
import { VarveError } from "../../lib/errors.ts";
import { count, some } from "../../lib/format.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { checkSource } from "../../lib/lake/source-check.ts";
import { unprovedPieces, unprovedText } from "../../lib/lake/unproved.ts";
import { endProgress } from "../../lib/log.ts";
import { progressBar } from "../../lib/progress.ts";
import { sizeOf, union } from "../../lib/spans.ts";
import { printable } from "../../lib/table.ts";
import { backfill } from "../../services/backfill/backfill.ts";
import { fetchRuns } from "../../services/backfill/fetch-runs.ts";
import { createBuilder } from "../../services/builder/builder.ts";
import type { Finding } from "../../services/verifier/finding.ts";
import { condemn, verify } from "../../services/verifier/verify.ts";
import { type Chain, DEFAULT_CONCURRENCY, storedChains } from "../chains.ts";
import type { Context } from "../context.ts";
import { givenSettings, writersFor } from "../writing.ts";

interface VerifyFlags {
  rebuild?: boolean;
  repair?: boolean;
  dates?: { start?: string; end?: string };
}

/** A hole is no damage: the user may never have asked for those blocks. */
const isRepairable = ({ dt, seed }: Finding): boolean => dt !== undefined || seed !== undefined;

async function restoreSeeds(
  context: Context,
  chain: Chain,
  lake: ChainLake,
  findings: readonly Finding[],
): Promise<void> {
  for (const { name, file } of findings.flatMap(({ seed }) => seed ?? [])) {
    const { seeds = [] } = await givenSettings(context, chain, lake);
    const original = seeds.find((seed) => seed.file.sha256 === file.sha256);
    if (!original)
      throw new VarveError(
        `Only its own file can restore ${name}. Run this in the project's folder, after varve build if the file has changed.`,
      );
    // An upload leaves a key that exists as it is.
    await lake.storage.remove([file.key]);
    await lake.storage.upload(original.file.key, file.key, file.sha256);
  }
}

/** Raw first and by itself, since nothing can be built on it until it is whole again. */
async function repair(context: Context, chain: Chain, lake: ChainLake, findings: readonly Finding[]): Promise<void> {
  await restoreSeeds(context, chain, lake, findings);
  const newWriter = await writersFor(context, lake);
  const wants = (dt: string): boolean => findings.some((finding) => finding.dt === dt);
  const spans = union(findings.flatMap(({ refetch }) => refetch ?? []));
  if (spans.length > 0) {
    const node = await chain.node(await chain.rpc({ patienceMs: 60_000 }), lake.settings);
    // Only blocks that the lake has are fetched, so the finality that they were stored under will do.
    const safe = await requireSafe(node, chain.givenFinality ?? lake.settings.finality);
    if (lake.plan.dates.every(({ brokenAt }) => brokenAt === undefined)) await checkSource(lake, node, safe.number);
    const writer = await newWriter({ builder: undefined });
    const source = {
      node,
      safe,
      concurrency: context.flags.concurrency ?? DEFAULT_CONCURRENCY,
      fetch: (numbers: number[]) => fetchRuns(node, lake.settings.batches, numbers),
    };
    for (const range of spans) await backfill(writer, { ...source, range, repairs: true });
    await writer.finish();
  }
  await condemn(lake, findings);
  await (await newWriter({ wants })).finish();
}

export default async function (context: Context, { rebuild, repair: repairs, dates }: VerifyFlags): Promise<void> {
  const left: Finding[] = [];
  for (const chain of await storedChains(context, repairs ?? false)) {
    const lake = await chain.lake(repairs ? "write" : "read");
    const check = (wants: (dt: string) => boolean): Promise<Finding[]> => {
      const advance = progressBar(
        `chain ${lake.chainId}`,
        sizeOf(lake.plan.dates.flatMap(({ dt, held }) => (wants(dt) ? held : []))),
        "blocks",
      );
      return verify(lake, {
        wants,
        builder: rebuild ? createBuilder() : undefined,
        onBlock: () => advance(1),
        signal: context.signal,
      }).finally(endProgress);
    };
    const wants = (dt: string): boolean => dt >= (dates?.start ?? "") && dt < (dates?.end ?? "z");
    let findings = await check(wants);
    for (const { text } of findings) console.log(`Chain ${lake.chainId}: ${printable(text)}`);
    const damaged = findings.filter(isRepairable);
    const unproved = () => unprovedPieces(lake).filter(({ dt }) => wants(dt));
    // They are no damage, so a repair of damage that needs no node does not come to need one.
    const provable =
      repairs && chain.hasNode ? unproved().map(({ dt, ...refetch }) => ({ dt, refetch, text: "" })) : [];
    if (repairs && damaged.length + provable.length > 0) await repair(context, chain, lake, [...damaged, ...provable]);
    const stillUnproved = [...new Set(unproved().map(({ dt }) => dt))];
    if (stillUnproved.length > 0) console.log(`Chain ${lake.chainId}: ${unprovedText(some(stillUnproved))}`);
    else if (provable.length > 0) console.log(`Chain ${lake.chainId}: every transaction is now proved.`);
    if (repairs && damaged.length > 0) {
      const remaining = (await check((dt) => damaged.some((finding) => finding.dt === dt))).filter(isRepairable);
      for (const { text } of remaining) console.log(`Chain ${lake.chainId}, after the repair: ${printable(text)}`);
      console.log(
        `Chain ${lake.chainId}: repaired ${Math.max(0, damaged.length - remaining.length)} of ${count(damaged.length, "finding")}.`,
      );
      findings = [...findings.filter((finding) => !isRepairable(finding)), ...remaining];
    }
    const checked = lake.plan.dates.filter(({ dt }) => wants(dt));
    if (findings.length === 0)
      console.log(
        `Chain ${lake.chainId}: ${count(checked.length, "date")} checked: files, spans, proofs and totals agree${rebuild ? ", and so does a rebuild" : ""}.`,
      );
    if (lake.settings.scope === "contracts") {
      const isSearched = checked.some(({ segments }) => segments.some(({ piece }) => piece.isSearched));
      const absence = isSearched
        ? " That the blocks in between hold no log of these contracts is the node's word, and is not proved."
        : "";
      console.log(
        `The lake is scoped. Each stored block was proved in full when it was fetched; only its header and transaction hashes can be checked again here.${absence}`,
      );
    }
    left.push(...findings);
  }
  if (left.length > 0)
    throw new VarveError(
      `${count(left.length, "finding")}.${repairs || !left.some(isRepairable) ? "" : " Run varve verify --repair."}`,
    );
}
