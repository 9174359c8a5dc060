import { VarveError } from "../../lib/errors.ts";
import { count, some } from "../../lib/format.ts";
import { datesAbove, rewindLake } from "../../lib/lake/rewind.ts";
import { findConflict } from "../../lib/lake/source-check.ts";
import { rewindTier } from "../../lib/served/rewind.ts";
import { intersect, sizeOf } from "../../lib/spans.ts";
import { isStreaming } from "../../lib/status/completeness.ts";
import { type Broker, STAGE_GROUPS } from "../../lib/topics/broker.ts";
import { sleep } from "../../lib/waiting.ts";
import { onlyChain } from "../chains.ts";
import type { Context } from "../context.ts";
import { writersFor } from "../writing.ts";

/** A stage that was killed stays in its group for some seconds. */
async function runningStages(broker: Broker | undefined, topics: string[]): Promise<string[]> {
  for (let attempt = 0; ; attempt++) {
    const active =
      (await broker?.activeGroups(
        STAGE_GROUPS.map((stage) => broker.groupId(stage)),
        topics,
      )) ?? [];
    if (active.length === 0 || attempt === 8) return active;
    await sleep(1000);
  }
}

export default async function (context: Context, { toBlock, yes }: { toBlock: number; yes?: boolean }): Promise<void> {
  const chain = await onlyChain(context);
  const lake = await chain.lake(yes ? "write" : "read");
  const [broker, database] = [await context.broker(), await context.database()];
  const topics = broker?.topicsOf(lake.chainId);
  if (chain.hasNode) {
    const node = await chain.node(await chain.rpc({ patienceMs: 30_000 }), lake.settings);
    const agreed = (await findConflict(lake, node, toBlock))?.agreed;
    if (agreed === -1)
      throw new VarveError(
        "The node's chain and the lake's have no block in common, so no rewind can join them. Use the right node, or another --lake and --prefix.",
      );
    if (agreed !== undefined)
      throw new VarveError(
        `The lake differs from the node from block ${agreed + 1} on. Run varve rewind --to-block ${agreed}`,
      );
  }

  const blocks = sizeOf(
    lake.plan.held.filter(({ to }) => to > toBlock).map((span) => intersect(span, { from: toBlock + 1, to: span.to })),
  );
  const dates = datesAbove(lake, toBlock).map(({ dt }) => dt);
  console.log(`Rewinding chain ${lake.chainId} to block ${toBlock} drops:`);
  console.log(`  from ${lake.storage.location}: ${count(blocks, "block")}${dates.length ? `, on ${some(dates)}` : ""}`);
  console.log(
    topics
      ? `  from Kafka: ${topics.head.name} and ${topics.final.name}, whole`
      : "  no topic, since no broker is given. If the stages use one, give --kafka too.",
  );
  if (database) console.log("  from Postgres: the served rows above it, and the manifest rows of those dates");
  if (!yes) return console.log("Nothing has changed. Stop the stages, then add --yes.");

  const running = await runningStages(broker, topics ? [topics.head.name, topics.final.name] : []);
  if (running.length > 0 || (!broker && isStreaming(await lake.refresh()))) {
    throw new VarveError(
      `A stage is still running${running.length ? ` (${running.join(", ")})` : ", or was killed in the last half minute"}. Stop it, and run this again.`,
    );
  }
  await writersFor(context, lake);
  // Topics first: should this be cut short, no stage can then put a dropped block back.
  if (topics) await broker!.drop(topics);
  await rewindLake(lake, toBlock, topics !== undefined);
  if (database) await rewindTier(database, lake, toBlock);
  console.log("Done. Start the stages with the same commands as before.");
}
