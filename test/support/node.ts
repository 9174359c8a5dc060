// A JSON-RPC node over the simulated chain.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { type Chain, type Mined, quantity } from "./chain.ts";
import type { Json } from "./commitments.ts";

export interface Call {
  id?: number | string;
  method: string;
  params?: Json[];
}

const METHODS: Record<string, (chain: Chain, ...params: Json[]) => Json> = {
  eth_chainId: (chain) => quantity(chain.chainId),
  eth_blockNumber: (chain) => quantity(chain.head),
  eth_getBlockByNumber: (chain, tag, full) => show(chain.blocks[numberOf(chain, tag)], full),
  eth_getBlockByHash: (chain, hash, full) => show(chain.byHash.get(hash), full),
  eth_getBlockReceipts: (chain, block) => find(chain, block.blockHash ?? block.blockNumber ?? block)?.receipts,
  eth_getTransactionReceipt: (chain, hash) =>
    chain.blocks.flatMap(({ receipts }) => receipts).find((receipt) => receipt.transactionHash === hash),
  eth_getLogs: getLogs,
};

/** The result of one call: a copy, which the caller may change. A failure is thrown as its JSON-RPC error. */
export function answer(chain: Chain, { method, params = [] }: Call): Json {
  if (!Object.hasOwn(METHODS, method)) throw { code: -32601, message: `the method ${method} does not exist` };
  return structuredClone(METHODS[method]!(chain, ...params) ?? null);
}

/** What `trace_block` would give: a frame for each transaction, and under every third a creation. */
export const tracesOf = (mined?: Mined) =>
  mined?.receipts.flatMap(({ from, to, contractAddress, status, transactionHash, blockHash }, transactionPosition) => {
    const makes = to && BigInt(transactionHash) % 3n === 0n;
    const place = { transactionPosition, transactionHash, blockHash };
    const error = status === "0x0" ? "Reverted" : undefined;
    const action = { from, to, callType: "call" };
    const root = { ...place, error, action, type: to ? "call" : "create", result: { address: contractAddress } };
    const made = { ...place, type: "create", action: { from: to }, result: { address: transactionHash.slice(0, 42) } };
    return [
      { ...root, subtraces: Number(Boolean(makes)), traceAddress: [] },
      ...(makes ? [{ ...made, subtraces: 0, traceAddress: [0] }] : []),
    ];
  });

function numberOf(chain: Chain, tag = "latest") {
  if (tag === "latest") return chain.head;
  if (tag === "safe" || tag === "finalized") return Math.min(chain.finalized, chain.head);
  if (tag === "earliest") return 0;
  if (typeof tag === "string" && /^0x(0|[1-9a-f][0-9a-f]*)$/.test(tag)) return Number(tag);
  throw { code: -32602, message: `invalid block number ${JSON.stringify(tag)}` };
}

const find = (chain: Chain, hashOrTag: string) =>
  hashOrTag.length === 66 ? chain.byHash.get(hashOrTag) : chain.blocks[numberOf(chain, hashOrTag)];

function show(mined: Mined | undefined, full: boolean) {
  if (!mined || full) return mined?.block;
  return { ...mined.block, transactions: mined.block.transactions.map((tx: Json) => tx.hash) };
}

function getLogs(chain: Chain, { blockHash, fromBlock, toBlock, address, topics }: Json) {
  if (blockHash && !chain.byHash.has(blockHash)) throw { code: -32000, message: "unknown block" };
  const blocks = blockHash
    ? [chain.byHash.get(blockHash)!]
    : chain.blocks.slice(numberOf(chain, fromBlock), numberOf(chain, toBlock) + 1);
  const hasTopics = (log: Json) =>
    (topics ?? []).every((wanted: Json, at: number) => at < log.topics.length && matches(wanted, log.topics[at]));
  return blocks
    .flatMap(({ receipts }) => receipts.flatMap((receipt) => receipt.logs))
    .filter((log) => matches(address, log.address) && hasTopics(log));
}

/** A filter is one value or a list of them; null and the empty list match anything. */
function matches(filter: string | string[] | null | undefined, value: string) {
  const wanted = [filter ?? []].flat();
  return wanted.length === 0 || wanted.some((each) => each.toLowerCase() === value);
}

export interface Hooks {
  /** Returns the result to send (undefined: `result`, perhaps changed in place), or throws `{ code, message, data }`. */
  tamper?(call: Call, result: Json): Json;
  /** Sees each parsed request first, and returns true if it has dealt with the response itself. */
  intercept?(body: Call | Call[], response: ServerResponse): unknown;
}

/** `chain` and the hooks may be replaced while the node runs. Either hook may be async. */
export interface Node extends Hooks {
  chain: Chain;
  readonly url: string;
  /** How many calls of each method have come, intercepted ones included. */
  calls: Record<string, number>;
  close(): Promise<void>;
}

export async function serve(chain: Chain, { port = 0, ...hooks }: Hooks & { port?: number } = {}): Promise<Node> {
  const server = createServer((request, response) => void respond(node, request, response));
  await once(server.listen(port, "127.0.0.1"), "listening");
  const node: Node = {
    ...hooks,
    chain,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls: {},
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
  return node;
}

async function respond(node: Node, request: IncomingMessage, response: ServerResponse) {
  const body = (await json(request).catch(() => undefined)) as Call | Call[] | undefined;
  if (!body) return void response.writeHead(400).end();
  const calls = [body].flat();
  for (const { method } of calls) node.calls[method] = (node.calls[method] ?? 0) + 1;
  if ((await node.intercept?.(body, response)) === true) return;

  const replies = await Promise.all(calls.map((call) => reply(node, call)));
  response.writeHead(200, { "content-type": "application/json" });
  response.end(JSON.stringify(Array.isArray(body) ? replies : replies[0]));
}

async function reply(node: Node, call: Call) {
  try {
    const result = answer(node.chain, call);
    const tampered = await node.tamper?.(call, result);
    return { jsonrpc: "2.0", id: call.id, result: tampered === undefined ? result : tampered };
  } catch (error) {
    const { code = -32603, message, data } = error as Json;
    return { jsonrpc: "2.0", id: call.id, error: { code, message, data } };
  }
}
