import pMap from "p-map";
import type { ChainNode } from "../../lib/chain/node.ts";
import { quantity } from "../../lib/chain/reply.ts";
import { VarveError } from "../../lib/errors.ts";
import { addTo } from "../../lib/groups.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Origins } from "../../lib/lake/records.ts";
import { log } from "../../lib/log.ts";
import { RefusedError } from "../../lib/rpc/client.ts";
import type { LogSearch } from "./logs.ts";

/** Evidence is worth this many `eth_getLogs` for all addresses together. Past that, the user can give `deployed_at`. */
const MOST_SEARCHES = 100;

/** Whether an address had no code before a block and has some now. A node without old state cannot say. */
async function wasDeployedSince({ rpc }: ChainNode, address: string, block: number): Promise<boolean | undefined> {
  if (rpc.current.lacks("eth_getCode")) return undefined;
  const calls = [quantity(block - 1), "latest"].map((tag) => ({
    method: "eth_getCode",
    params: [address, tag],
    isRefusal: () => false,
  }));
  try {
    const [then, now] = await rpc.ask(calls);
    return typeof now!.result === "string" && now!.result !== "0x" && then!.result === "0x";
  } catch (error) {
    if (!(error instanceof RefusedError)) throw error;
    return undefined;
  }
}

/** Those of `addresses` that have no log before a block; nothing if asking would cost too much. */
async function quietBefore(
  search: LogSearch,
  addresses: readonly string[],
  block: number,
): Promise<string[] | undefined> {
  const quiet = new Set(addresses);
  if (block / search.range > MOST_SEARCHES) return undefined;
  await search.calibrate({ from: 0, to: block - 1 });
  let searches = 0;
  // Newest first, where a log is likeliest, which ends the search for its address.
  for (let to = block - 1; to >= 0 && quiet.size > 0; ) {
    const [span, before] = [{ from: Math.max(0, to + 1 - search.range), to }, quiet.size];
    for await (const logs of search.find(span, [...quiet])) {
      if (++searches > MOST_SEARCHES) return undefined;
      for (const { address } of logs) quiet.delete(address);
      if (quiet.size < before) break;
    }
    if (quiet.size === before) to = span.from - 1;
  }
  return [...quiet];
}

async function originsAt(node: ChainNode, search: LogSearch, addresses: string[], before: number): Promise<Origins> {
  const first = await wasDeployedSince(node, addresses[0]!, before);
  const rest = await pMap(
    first === undefined ? [] : addresses.slice(1),
    (each) => wasDeployedSince(node, each, before),
    { concurrency: 8 },
  );
  const older = new Set(addresses.filter((_, at) => !(at ? rest[at - 1] : first)));
  for (const quiet of (older.size > 0 && (await quietBefore(search, [...older], before))) || []) older.delete(quiet);
  return Object.fromEntries(addresses.map((address) => [address, { before, hasLogs: older.has(address) }]));
}

/** Asks the node, once, whether each listed address logged before the lake's history of it begins. If not, its balances are known. */
export async function askOrigins(lake: ChainLake, node: ChainNode, search: LogSearch): Promise<void> {
  const { settings, plan, origins } = lake;
  const unasked = new Map<number, string[]>();
  for (const { addresses, fromBlock, deployedAt } of plan.held.length > 0 ? settings.contracts : []) {
    const before = Math.max(plan.held[0]!.from, settings.scope === "contracts" ? fromBlock : 0);
    if (before === 0 || before > plan.held.at(-1)!.to || deployedAt !== undefined) continue;
    for (const address of addresses)
      if (before < (origins[address]?.before ?? Number.POSITIVE_INFINITY) && origins[address]?.hasLogs !== false)
        addTo(unasked, before, address);
  }
  try {
    for (const [before, addresses] of unasked) {
      const found = await originsAt(node, search, addresses, before);
      await lake.documents.update<Origins>("origins", (current) => ({ ...current, ...found }));
    }
  } catch (error) {
    // The blocks are stored, and without this word a balance is only unknown.
    if (!(error instanceof VarveError)) throw error;
    log.warn(`The node did not say whether the contracts logged before the lake's first block. ${error.message}`);
  }
}
