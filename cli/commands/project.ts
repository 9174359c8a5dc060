import { chainsOf, storedChains } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { type ProjectFlags, requireDatabase, runProjector } from "../stages/projector.ts";
import { eachChain, joinGroup } from "../supervise.ts";

/** With no broker it brings the tier up to the lake, and ends. */
export default async function (context: Context, flags: ProjectFlags): Promise<void> {
  await requireDatabase(context);
  const broker = await context.broker();
  const chains = broker ? await chainsOf(context) : await storedChains(context, false);
  await servePage(context, chains);
  // A rebuild runs beside the live projector, which waits for it.
  const membership =
    broker && !flags.rebuild ? await joinGroup(context, broker, chains, "projector", "head") : undefined;
  await eachChain(context, chains, async (chain) =>
    runProjector(context, flags, await chain.lake("read"), { broker, membership }, context.signal),
  );
}
