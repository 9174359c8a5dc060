import { UsageError, VarveError } from "../errors.ts";
import type { Rpc } from "../rpc/client.ts";
import type { ChainNode, Finality, Header } from "./node.ts";

/** First contact: learns the node's chain, and refuses another than the expected one. */
export async function identify(rpc: Rpc, expected?: number): Promise<number> {
  const { result, endpoint } = (await rpc.ask([{ method: "eth_chainId", params: [] }]))[0]!;
  const chainId = Number(result ?? Number.NaN);
  if (!Number.isSafeInteger(chainId))
    throw new VarveError(`${endpoint.label} gives no chain id. Is --rpc an EVM node?`);
  if (expected !== undefined && chainId !== expected) {
    const advice = `Point --rpc at a chain ${expected} node, or change --chain or id: in varve.yaml.`;
    throw new UsageError(`${endpoint.label} serves chain ${chainId}, but chain ${expected} was asked for. ${advice}`);
  }
  Object.assign(rpc.options, { chainId, isFirstContact: false });
  endpoint.isVerified = true;
  return chainId;
}

/** The safe block at start. Without a tag there is no guessing: `latest` is never taken for final. */
export async function requireSafe(node: ChainNode, finality: Finality): Promise<Header> {
  const safe = (await node.safe(finality)) ?? (typeof finality === "number" ? await node.find(0) : undefined);
  if (safe) return safe;
  throw new VarveError(
    `${node.rpc.current.label} has no "${finality}" block. If it is still syncing, wait. If the chain has no such ` +
      "tag, choose a number of confirmations: --finality 64, or finality: 64 in varve.yaml.",
  );
}

/** The first block at or after `timestamp`, up to `high`, whose own time must not be before it. */
export async function firstBlockAt(
  node: ChainNode,
  timestamp: number,
  low: Header,
  high: Header,
): Promise<[Header, Header]> {
  // Blocks come at a steady rate, so a guess by proportion is mostly right; every third step halves, for when it is not.
  for (let step = 1; high.number - low.number > 1; step++) {
    const share = step % 3 ? (timestamp - low.timestamp) / (high.timestamp - low.timestamp) : 0.5;
    const guess = Math.min(
      high.number,
      Math.max(low.number + 1, Math.ceil(low.number + share * (high.number - low.number))),
    );
    for (const header of await node.headers([guess - 1, guess].filter((at) => at > low.number && at < high.number))) {
      if (header.timestamp < timestamp) low = header.number < high.number ? header : low;
      else if (header.number < high.number) high = header;
    }
  }
  return [low, high];
}
