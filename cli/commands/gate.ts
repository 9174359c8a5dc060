import { chainsOf } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { runGate } from "../stages/gate.ts";
import { eachChain, joinGroup } from "../supervise.ts";

export default async function (context: Context, { until }: { until?: number }): Promise<void> {
  const broker = await context.requireBroker();
  const chains = await chainsOf(context);
  await servePage(context, chains);
  const membershipOf = await joinGroup(context, broker, chains, "gate", "head");
  await eachChain(context, chains, async (chain) =>
    runGate(broker, await membershipOf(chain), chain, until, context.signal),
  );
}
