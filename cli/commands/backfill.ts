import { availableParallelism } from "node:os";
import { UsageError } from "../../lib/errors.ts";
import { Pool } from "../../services/backfill/pool.ts";
import type { Context } from "../context.ts";
import type { BackfillFlags } from "./backfill-range.ts";

/** More threads than this only add memory: one node does not feed them. */
const MOST_WORKERS = 16;

/** The workers start first and the rest loads while they do, which is most of a short backfill's time. */
export default async function (context: Context, flags: BackfillFlags): Promise<void> {
  if (Boolean(flags.blocks) === Boolean(flags.dates))
    throw new UsageError("Give the range with either --blocks A:B or --dates D1:D2. The end is excluded.");
  const isScoped = flags.contract || context.config?.chains?.every(({ scope }) => scope === "contracts");
  const pool = new Pool(flags.workers ?? Math.min(MOST_WORKERS, availableParallelism()));
  if (!flags.dryRun && !isScoped) pool.start();
  context.defer(() => pool.close());
  await (await import("./backfill-range.ts")).backfillChains(context, flags, pool);
}
