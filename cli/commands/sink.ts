import { chainsOf } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { Storing } from "../stages/sink.ts";
import { eachChain, joinGroup } from "../supervise.ts";

export default async function (context: Context, { until }: { until?: number }): Promise<void> {
  const broker = await context.requireBroker();
  const chains = await chainsOf(context);
  await servePage(context, chains);
  const membershipOf = await joinGroup(context, broker, chains, "sink", "final");
  await eachChain(context, chains, async (chain) => {
    const membership = await membershipOf(chain);
    await (await Storing.open(context, chain)).sink(broker, membership, until, context.signal);
  });
}
