import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { type Chain, chainsOf, storedChains } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { type ProjectFlags, requireDatabase, runProjector } from "../stages/projector.ts";
import { eachChain, joinGroup } from "../supervise.ts";
import { applySettings, givenSettings } from "../writing.ts";

/** The projector goes by the lake's contracts. Where no writer has recorded any settings yet, it does so itself. */
async function lakeOf(context: Context, chain: Chain): Promise<ChainLake> {
  const lake = await chain.lake("read");
  if (!chain.entry.contracts || lake.documents.get("settings")) return lake;
  const empty = await chain.lake("write");
  await applySettings(empty, await givenSettings(context, chain, empty));
  return lake.refresh();
}

/** With no broker it brings the tier up to the lake, and ends. */
export default async function (context: Context, flags: ProjectFlags): Promise<void> {
  await (await requireDatabase(context)).migrate();
  const broker = await context.broker();
  // A rebuild asks the node nothing, not even for its chain id.
  const goesByLake = !broker || (flags.rebuild && (await (await context.lake("read")).chainIds()).length > 0);
  const chains = goesByLake ? await storedChains(context, false) : await chainsOf(context);
  await servePage(context, chains);
  // A rebuild runs beside the live projector, which waits for it.
  const membershipOf =
    broker && !flags.rebuild ? await joinGroup(context, broker, chains, "projector", "head") : undefined;
  await eachChain(context, chains, async (chain) => {
    const membership = await membershipOf?.(chain);
    const lake = await lakeOf(context, chain);
    const last = lake.plan.held.at(-1)?.to ?? -1;
    if (!broker && flags.until !== undefined && flags.until > last) {
      throw new UsageError(
        `The lake ends before block ${flags.until}, and there is no broker to bring more. Give --kafka, or use varve run --serve.`,
      );
    }
    await runProjector(context, flags, lake, { broker, membership }, context.signal);
  });
}
