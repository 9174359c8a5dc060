import type { ChainNode } from "../lib/chain/node.ts";
import { UsageError } from "../lib/errors.ts";
import type { ChainLake } from "../lib/lake/chain-lake.ts";
import { differences } from "../lib/lake/settings.ts";
import type { Probes } from "../lib/status/report.ts";
import { type Chain, chainsOf, storedChains } from "./chains.ts";
import type { Context } from "./context.ts";

const PATIENCE_MS = 2000;

/** The chains of a file that lists several; else those of the lake; else the one that is about to fill it, if any. */
export async function chainsToWatch(context: Context): Promise<Chain[]> {
  if ((context.config?.chains?.length ?? 0) > 1) return chainsOf(context);
  const stored = await (await context.lake("read")).chainIds();
  if (stored.length > 0) return storedChains(context, false);
  const configured = await chainsOf(context);
  return configured.some(({ hasNode }) => hasNode) || context.kafkaOptions ? configured : [];
}

/** A project that cannot be read must not hide the state of the lake. */
async function unappliedOf(context: Context, chain: Chain, lake: ChainLake): Promise<string[]> {
  if (!context.config || !lake.documents.known.has("settings")) return [];
  try {
    return differences(lake, await (await import("./writing.ts")).readSettings(context, chain, lake));
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return [`settings, which are refused: ${error.message.replace(/\.$/, "")}`];
  }
}

/** All that is configured for a chain, for `status` and the console. They may be asked again and again. */
export async function probesOf(context: Context, chain: Chain): Promise<Probes> {
  const lake = await chain.lake("read");
  const broker = await context.broker();
  // One client however long the node is away, and a quiet one: its failure is a finding.
  async function connect(): Promise<ChainNode> {
    const { Rpc } = await import("../lib/rpc/client.ts");
    const options = { urls: chain.urls, headers: chain.headers, patienceMs: PATIENCE_MS, chainId: lake.chainId };
    const rpc = new Rpc(options, { signal: context.signal, warn() {} });
    context.defer(() => rpc.close());
    return chain.node(rpc, lake.settings);
  }
  const [{ settings }, unapplied] = [lake, await unappliedOf(context, chain, lake)];
  let node: Promise<ChainNode> | undefined;
  return {
    lake,
    node: chain.hasNode ? () => (node ??= connect()) : undefined,
    finality: () => chain.givenFinality ?? lake.settings.finality,
    kafka: broker && { broker, topics: broker.topicsOf(lake.chainId) },
    database: await context.database(),
    // The project was read once. A writer that has recorded other settings since has read it later.
    unapplied: () => (lake.settings === settings ? unapplied : []),
  };
}
