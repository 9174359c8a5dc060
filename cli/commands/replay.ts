import { backfillAdvice, checkOffset, firstBlockOn, notKept } from "../../lib/consumer/start.ts";
import { UsageError } from "../../lib/errors.ts";
import { count } from "../../lib/format.ts";
import { type ChainLake, newId } from "../../lib/lake/chain-lake.ts";
import { log } from "../../lib/log.ts";
import { type ManifestRow, manifestRows } from "../../lib/manifest/rows.ts";
import { progressBar } from "../../lib/progress.ts";
import { overlap } from "../../lib/spans.ts";
import { tableText } from "../../lib/table.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";
import { firstBlock, lastBlock, seek } from "../../lib/topics/tail.ts";
import { sink } from "../../services/sink/sink.ts";
import { onlyChain } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { Storing } from "../stages/sink.ts";
import { eachChain, joinGroup, persist, whenAssigned } from "../supervise.ts";

interface ReplayFlags {
  fromOffset?: number;
  fromBlock?: number;
  fromDate?: string;
  group?: string;
}

async function startOf(
  { final, codec }: ChainTopics,
  { fromOffset, fromBlock, fromDate }: ReplayFlags,
): Promise<{ from: number; firstBlock: number; to: number; last: number }> {
  const { low, high: to } = await final.offsets();
  if (fromOffset !== undefined) await checkOffset(final, codec, fromOffset);
  const oldest = (await firstBlock(final, codec, fromOffset ?? low, to))?.header.block_number;
  const last = (await lastBlock(final, codec))?.number;
  const first = fromDate ? await firstBlockOn(final, codec, fromDate) : (fromBlock ?? oldest);
  const what = fromOffset === undefined ? `Block ${first}` : `A whole block from offset ${fromOffset} on`;
  if (first === undefined || oldest === undefined || last === undefined || first > last)
    throw await notKept(final, codec, what);
  if (first < oldest) throw await notKept(final, codec, what, (kept) => backfillAdvice(first, kept));
  const from = fromOffset ?? (await seek(final, codec, ({ number }) => number < first));
  return { from, firstBlock: first, to, last };
}

const rowsOf = (lake: ChainLake): Map<string, ManifestRow> =>
  new Map(lake.plan.dates.flatMap((date) => manifestRows(lake, date)).map((row) => [`${row.dataset} ${row.dt}`, row]));

export default async function (context: Context, flags: ReplayFlags): Promise<void> {
  if ((flags.fromOffset ?? flags.fromBlock ?? flags.fromDate) === undefined)
    throw new UsageError("Say where to start: --from-offset, --from-block or --from-date.");
  const broker = await context.requireBroker();
  const group = broker.groupId(flags.group ?? `replay-${newId()}`);
  broker.checkOwnGroup(group);
  const chain = await onlyChain(context);
  const topics = broker.topicsOf(await chain.id());
  if (!(await broker.has(topics.final)))
    throw new UsageError(`There is no topic ${topics.final.name}. Check --prefix and --chain.`);
  const replay = await startOf(topics, flags);
  await servePage(context, [chain]);
  const membership = await (await joinGroup(context, broker, [chain], group, "final"))(chain);
  const storing = await Storing.open(context, chain);
  const { lake } = storing;
  const before = rowsOf(lake);
  const span = { from: replay.firstBlock, to: replay.last };
  log.info(
    { chain: lake.chainId },
    `Replaying blocks ${span.from} to ${span.to} of ${topics.final.name} into ${lake.storage.location}, as group ${group}.`,
  );
  const advance = progressBar("replay", span.to - span.from + 1, "blocks");
  const share = {
    stage: "replay",
    chainId: lake.chainId,
    topic: topics.final,
    membership,
    signal: context.signal,
    isDone: async () => false,
  };
  await eachChain(context, [chain], () =>
    persist("replay", lake.chainId, context.signal, () =>
      whenAssigned(share, (tenure) =>
        storing.write((writer) => sink(topics, writer, tenure, { replay, onBlock: () => advance(1) })),
      ),
    ),
  );
  context.signal.throwIfAborted();

  const rows = [...rowsOf(lake)]
    .filter(([, row]) => row.checksum && overlap(span, { from: row.from_block, to: row.to_block }))
    .map(([key, row]) => {
      const old = before.get(key)?.checksum;
      return [
        row.dataset,
        row.dt,
        row.row_count,
        row.checksum!.slice(0, 16),
        !old ? "new" : old === row.checksum ? "unchanged" : "changed",
      ];
    });
  const totals = ["unchanged", "changed", "new"].map(
    (outcome) => `${rows.filter((row) => row.at(-1) === outcome).length} ${outcome}`,
  );
  console.log(
    `${tableText(["dataset", "dt", "row_count", "checksum", "result"], rows)}${count(rows.length, "partition")}: ${totals.join(", ")}.`,
  );
}
