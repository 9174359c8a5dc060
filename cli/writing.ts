import { Catalog } from "../lib/catalog/catalog.ts";
import { checkCatalog } from "../lib/catalog/check.ts";
import { DECODER_GENERATION } from "../lib/decoders/decoder.ts";
import { UsageError, VarveError } from "../lib/errors.ts";
import { count, some } from "../lib/format.ts";
import type { ChainLake } from "../lib/lake/chain-lake.ts";
import { type GivenSettings, mergeSettings, recordSettings } from "../lib/lake/settings.ts";
import { Writer, type WriterOptions } from "../lib/lake/writer.ts";
import { log } from "../lib/log.ts";
import { countPartitions, failedPartitions } from "../lib/status/partitions.ts";
import type { Chain } from "./chains.ts";
import type { Context } from "./context.ts";

/** What the file and the flags say of a chain's lake. */
export async function readSettings(context: Context, chain: Chain, lake: ChainLake): Promise<GivenSettings> {
  const { config, flags } = context;
  const { entry } = chain;
  if (flags.abi && !flags.contract) throw new UsageError("--abi needs --contract, to say whose ABI it is.");
  const loader = entry.contracts || flags.contract ? await import("./contracts.ts") : undefined;
  const { family, checks, laterChecks } = await chain.rules(lake.settings);
  return {
    rules: { family, checks, laterChecks },
    batches: entry.batches,
    scope: flags.contract ? "contracts" : entry.scope,
    traces: entry.traces,
    start: entry.start,
    contracts: entry.contracts && loader!.contractsOf(config!, entry),
    moreContracts: flags.contract && loader!.contractsOfFlags(flags.contract, flags.abi),
    ...(config?.models &&
      (await (await import("./models.ts")).readModels(config.pathOf(config.models), lake.workshop))),
  };
}

/** `readSettings`, checked. Nothing is written. */
export async function givenSettings(
  context: Context,
  chain: Chain,
  lake: ChainLake,
  finality = chain.givenFinality,
): Promise<GivenSettings> {
  const given = { ...(await readSettings(context, chain, lake)), finality };
  await checkCatalog(new Catalog(lake.chainId, mergeSettings(lake, given), lake.children));
  return given;
}

/** Records the settings, and says what they make pending. */
export async function applySettings(lake: ChainLake, given: GivenSettings): Promise<void> {
  const pending = (await recordSettings(lake, given)) ? countPartitions(lake).pending : 0;
  if (pending > 0) {
    const datasets = new Set<string>();
    for (const { statuses } of lake.plan.dates)
      for (const [name, status] of statuses.listed) if (status === "pending") datasets.add(name);
    log.info(`The new settings make ${count(pending, "partition")} pending, of ${some([...datasets])}.`);
  }
  if (lake.settings.decoders > DECODER_GENERATION)
    log.warn("A newer release has written to this lake. This one stores raw and leaves the building to that one.");
}

/** Gives the function that makes writers for a lake, with the manifest in Postgres kept up to date behind them. */
export async function writersFor(
  context: Context,
  lake: ChainLake,
): Promise<(options?: WriterOptions) => Promise<Writer>> {
  const database = await context.database();
  await database?.migrate();
  const mirror = database && new (await import("../lib/manifest/mirror.ts")).Mirror(database, lake);
  context.defer(() => mirror?.close());
  const builder = context.flags.rawOnly ? undefined : (await import("../services/builder/builder.ts")).createBuilder();
  return (options) =>
    new Writer(lake, { builder, signal: context.signal, onChange: () => mirror?.notify(), ...options }).start();
}

/** A writer exits 0 only when nothing is left for it, and a failed partition is something left. */
export function requireNoFailure(
  lake: ChainLake,
  wants: (failed: { dt: string; dataset: string }) => boolean = () => true,
): void {
  const failed = failedPartitions(lake).filter(wants);
  if (failed.length === 0) return;
  const { dataset, dt, error } = failed[0]!;
  throw new VarveError(
    `${count(failed.length, "partition")} failed, and old files stay in place. The first is ${dataset} on ${dt}: ${error}\nMend that, then run varve build.`,
  );
}
