import { ConflictError } from "../../lib/chain/events.ts";
import type { BlockRef, ChainNode, Finality } from "../../lib/chain/node.ts";
import { now } from "../../lib/rpc/pace.ts";
import type { EmittedChain, FollowerEvent } from "./emitted-chain.ts";

const CONFIRMATIONS_OF_CONFLICT = 4;

/** The highest block, at or below `from`, on which the node agrees; one below the floor if there is none. */
async function lastAgreed(node: ChainNode, chain: EmittedChain, from: number): Promise<number> {
  for (let top = from, size = 4; top >= chain.floor; top -= size, size = Math.min(2 * size, 256)) {
    const heights = Array.from({ length: Math.min(size, top - chain.floor + 1) }, (_, depth) => top - depth);
    const agreed = (await node.peek(heights)).find((header) => header && !chain.contradicts(header));
    if (agreed) return agreed.number;
  }
  return chain.floor - 1;
}

/**
 * Stops the follower if the node, asked again and again and each endpoint in turn, calls a rival of a final block final.
 * Above its own safe height a node may be on any fork, as after a restart.
 */
export async function confirmFinal(
  node: ChainNode,
  finality: Finality,
  held: BlockRef,
  agreed?: number,
): Promise<void> {
  const { rpc } = node;
  for (let attempt = 1; ; attempt++) {
    const safe = (await node.safe(finality))?.number ?? 0;
    const [header] = await node.peek([held.number]);
    if (!header || header.hash === held.hash) return;
    if (safe < held.number) {
      const trouble = `${rpc.current.label} is on a fork at block ${held.number}, which the stream holds as final, and is itself final only through ${safe}`;
      rpc.hooks.trouble?.(`Waiting for the node: ${trouble}.`, 5000);
      rpc.setAside(rpc.current, "it is on a fork");
      return;
    }
    if (attempt >= CONFIRMATIONS_OF_CONFLICT + rpc.endpoints.length)
      throw new ConflictError(held, header.hash, "the stream", agreed);
    rpc.setAside(rpc.current, `it contradicts final block ${held.number}`);
    await rpc.pause(attempt, now(), "");
  }
}

/**
 * Follows up on a conflicting hash at `height`. The replacement is held, proved and linked before anything is
 * retracted, so a node that lags or wavers causes nothing.
 */
export async function* reconcile(node: ChainNode, chain: EmittedChain, height: number): AsyncGenerator<FollowerEvent> {
  const ancestor = await lastAgreed(node, chain, Math.min(height, chain.tip));
  if (chain.safe && ancestor < chain.safe.number) {
    const number = ancestor + 1;
    const isExact = ancestor >= chain.floor || number === 0;
    return confirmFinal(node, chain.finality, { number, hash: chain.hashAt(number)! }, isExact ? ancestor : undefined);
  }
  const [replacement] = ancestor < chain.tip ? (await node.blocks([ancestor + 1], -1)).blocks : [];
  if (!replacement) return;
  const parent = { number: ancestor, hash: replacement.header.parent_hash };
  if (chain.contradicts(parent) || replacement.header.block_hash === chain.hashAt(ancestor + 1)) return;
  yield chain.retractAbove(parent);
  yield chain.add(replacement);
}
