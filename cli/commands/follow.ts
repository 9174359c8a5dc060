import { chainsOf } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { type FollowFlags, Following } from "../stages/follower.ts";
import { eachChain, together } from "../supervise.ts";

export default async function (context: Context, flags: FollowFlags): Promise<void> {
  const broker = await context.requireBroker();
  const chains = await chainsOf(context);
  await servePage(context, chains);
  await eachChain(context, chains, (chain) =>
    together(context.signal, [
      async (signal) => (await Following.open(context, flags, chain, "read", signal)).publish(broker, signal),
    ]),
  );
}
