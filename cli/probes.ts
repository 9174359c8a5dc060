import type { ChainNode } from "../lib/chain/node.ts";
import type { Probes } from "../lib/status/report.ts";
import type { Chain } from "./chains.ts";
import type { Context } from "./context.ts";

const PATIENCE_MS = 3000;

/** All that is configured for a chain, for `status` and the console. They may be asked again and again. */
export async function probesOf(context: Context, chain: Chain): Promise<Probes> {
  const lake = await chain.lake("read");
  const broker = await context.broker();
  let node: ChainNode | undefined;
  return {
    lake,
    node: chain.hasNode
      ? async () => (node ??= await chain.node(await chain.rpc({ patienceMs: PATIENCE_MS }), lake.settings))
      : undefined,
    kafka: broker && { broker, topics: broker.topicsOf(lake.chainId) },
    database: await context.database(),
  };
}
