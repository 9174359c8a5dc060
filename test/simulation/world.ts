// A chain with rival branches, and a node that reveals it step by step and misbehaves, all drawn from a seed.
import type { Transport } from "../../lib/rpc/transport.ts";
import { Chain, type Mined } from "../support/chain.ts";
import { answer, type Call, tracesOf } from "../support/node.ts";
import { protocolLogs } from "../support/protocol.ts";
import type { Random } from "../support/random.ts";

export const LAST_BLOCK = 24;
export const GRID = [{ from: 0, size: 5 }];
const MOST_DEPTH = 4;
const HOUR = 3600;

export const isScoped = (worldSeed: number) => worldSeed % 2 === 1;

/** Making blocks is slow, so many seeds share one world and differ in what happens to it. */
export function makeWorld(seed: number) {
  // Dates of uneven size: one has no block, and block 9 steps back over midnight. Not in a scoped world, since
  // a scoped backfill finds midnight by halving.
  const hours = (number: number) => (number === 9 && !isScoped(seed) ? 23 : 3 * number + (number > 17 ? 48 : 0));
  const chain = new Chain({
    seed,
    transactions: 2,
    logsOf: protocolLogs,
    timestampOf: (number) => Date.UTC(2024, 0, 1) / 1000 + HOUR * hours(number),
  });
  const rivals: Mined[][][] = [[]];
  while (chain.head < LAST_BLOCK) {
    const canonical = [...chain.mine().blocks];
    const branches = [0, 1].map(() => {
      const depth = chain.random.int(Math.min(MOST_DEPTH, chain.head) + 1);
      chain.reorg(depth, 1 + chain.random.int(depth + 2));
      return chain.blocks.splice(0, Number.POSITIVE_INFINITY, ...canonical);
    });
    rivals.push(branches);
  }
  return { chain, rivals };
}

export type World = ReturnType<typeof makeWorld>;

/** Everything that the node will ever believe, in order: longer and shorter detours, and branches that return. */
function viewsOf({ chain, rivals }: World, random: Random) {
  const views: { blocks: Mined[]; finalized: number }[] = [];
  for (let tip = 1; tip <= LAST_BLOCK; tip += 1 + random.int(3)) {
    const finalized = Math.max(0, tip - MOST_DEPTH);
    const canonical = chain.blocks.slice(0, tip + 1);
    views.push({ blocks: canonical, finalized });
    while (random() < 0.4) views.push({ blocks: random.pick([...rivals[tip]!, canonical]), finalized });
  }
  return [...views, { blocks: chain.blocks, finalized: LAST_BLOCK }];
}

const FAULTS = [
  "reset",
  "html",
  "cut",
  "partial",
  "null",
  "no receipts",
  "dropped log",
  "altered log",
  "stale backend",
];

function spoil(fault: string | undefined, method: string, result: ReturnType<typeof answer>) {
  if (fault === "null") return method === "eth_chainId" ? result : null;
  if (method !== "eth_getBlockReceipts" || !result) return result;
  const logs = result.findLast((receipt: { logs: unknown[] }) => receipt.logs.length > 0)?.logs;
  if (fault === "dropped log") logs?.pop();
  if (fault === "altered log" && logs) logs[0].data += "00";
  return fault === "no receipts" ? [] : result;
}

const resultOf = (chain: Chain, call: Call) =>
  call.method === "trace_block" ? (tracesOf(chain.blocks[Number(call.params[0])]) ?? null) : answer(chain, call);

export function simulatedNode(world: World, random: Random, faultRate: number) {
  const views = viewsOf(world, random);
  const node = { at: faultRate ? 0 : views.length - 1, faults: 0, connect: async () => transport };
  const transport: Transport = {
    close() {},
    async send(body) {
      await new Promise(setImmediate);
      if (random() < 0.25) node.at = Math.min(node.at + 1, views.length - 1);
      const fault = random() < faultRate ? random.pick(FAULTS) : undefined;
      if (fault) node.faults++;
      if (fault === "reset") throw new Error("socket hang up");
      if (fault === "html") return { status: 503, text: "<html>Service Unavailable</html>" };
      // No root proves an absence, so a scoped backfill has to trust a node that answers from a fork.
      const isStale = fault === "stale backend" && !body.includes("eth_getLogs");
      const view = views[isStale ? random.int(node.at + 1) : node.at]!;
      const chain = { ...view, chainId: world.chain.chainId, head: view.blocks.length - 1 } as Chain;
      const calls: Call[] = [JSON.parse(body)].flat();
      const victim = random.int(calls.length);
      const replies = calls.map((call, at) => ({
        id: call.id,
        result: spoil(at === victim ? fault : undefined, call.method, resultOf(chain, call)),
      }));
      const text = JSON.stringify(replies.reverse().filter((_, at) => fault !== "partial" || at !== victim));
      return { status: 200, text: fault === "cut" ? text.slice(0, -5) : text };
    },
  };
  return node;
}
