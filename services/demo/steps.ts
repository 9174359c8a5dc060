// Single steps on an anvil node that was started with ANVIL_ARGS. Addresses come back in lowercase.
import { Interface, toQuantity } from "ethers";
import { VarveError } from "../../lib/errors.ts";
import { FACTORY_ABI, FACTORY_BYTECODE, TOKEN_ABI, TOKEN_BYTECODE } from "./contracts.ts";

const SLOTS_IN_AN_EPOCH = 4;
const BLOCK_TIME_S = 12;
const GAS_LIMIT = 1_000_000;

/** How far anvil's `finalized` block trails its head. Its `safe` block trails by half as much. */
const FINALITY_LAG = 2 * SLOTS_IN_AN_EPOCH;

export const ANVIL_ARGS: readonly string[] = [
  ...["--slots-in-an-epoch", String(SLOTS_IN_AN_EPOCH)],
  ...["--timestamp", String(Date.parse("2024-01-28") / 1000)],
  // Users need real keys: the hash of an impersonated transaction is not the hash of its fields.
  ...["--accounts", "60"],
  // A block is made only on request, and holds what was sent since the last one, in that order.
  ...["--no-mining", "--order", "fifo"],
];

export interface Transaction {
  from: string;
  to?: string;
  data?: string;
  value?: string;
}

export interface Receipt {
  transactionHash: string;
  blockNumber: string;
  status: string;
  contractAddress: string | null;
  logs: { address: string; topics: string[]; data: string }[];
}

const tokenAbi = new Interface(TOKEN_ABI);
const factoryAbi = new Interface(FACTORY_ABI);

export async function rpc<Result>(url: string, method: string, ...params: unknown[]): Promise<Result> {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const { result, error } = (await response.json()) as { result: Result; error?: { message: string } };
  if (error) throw new VarveError(`anvil refused ${method}: ${error.message}`);
  return result;
}

/** The funded accounts that anvil signs for. */
export const accounts = (url: string): Promise<string[]> => rpc(url, "eth_accounts");

export async function head(url: string): Promise<{ number: number; timestamp: number }> {
  const block = await rpc<{ number: string; timestamp: string }>(url, "eth_getBlockByNumber", "latest", false);
  return { number: Number(block.number), timestamp: Number(block.timestamp) };
}

/** Queues a transaction for the next block, and returns its hash. The gas is fixed, so one that reverts is mined too. */
export const send = (url: string, transaction: Transaction): Promise<string> =>
  rpc(url, "eth_sendTransaction", { gas: toQuantity(GAS_LIMIT), ...transaction });

/** Mines blocks 12 s apart, the first at `timestamp` if one is given, and returns the number of the last. */
export async function mine(url: string, count = 1, timestamp?: number): Promise<number> {
  const parent = await head(url);
  const first = timestamp ?? parent.timestamp + BLOCK_TIME_S;
  for (let mined = 0; mined < count; mined++) {
    await rpc(url, "anvil_setNextBlockTimestamp", first + mined * BLOCK_TIME_S);
    await rpc(url, "evm_mine");
  }
  return parent.number + count;
}

/** Mines until the present head is final, and returns its number. */
export const finalize = async (url: string): Promise<number> => (await mine(url, FINALITY_LAG)) - FINALITY_LAG;

/** Replaces the top `depth` blocks with as many empty ones. Their transactions are dropped for good. */
export async function reorg(url: string, depth: number): Promise<void> {
  await rpc(url, "anvil_reorg", depth, []);
}

/** Sends a transaction that must succeed, and mines it. */
async function transact(url: string, transaction: Transaction): Promise<Receipt> {
  const hash = await send(url, transaction);
  await mine(url);
  const receipt = await rpc<Receipt | null>(url, "eth_getTransactionReceipt", hash);
  if (receipt?.status !== "0x1") throw new VarveError(`Transaction ${hash} failed on the local chain.`);
  return receipt;
}

/** Deploys a token and a factory from the first account, in a block each. */
export async function deploy(url: string): Promise<{ token: string; factory: string }> {
  const from = (await accounts(url))[0]!;
  const create = async (data: string): Promise<string> => (await transact(url, { from, data })).contractAddress!;
  return { token: await create(TOKEN_BYTECODE), factory: await create(FACTORY_BYTECODE) };
}

/** Has the factory make a token and mint 1000e18 of it to `from`, in one new block. Returns the token's address. */
export async function createToken(url: string, factory: string, from: string): Promise<string> {
  const { logs } = await transact(url, { from, to: factory, data: factoryAbi.encodeFunctionData("create") });
  return String(factoryAbi.parseLog(logs[0]!)!.args.token).toLowerCase();
}

/** Queues a mint, which its recipient sends. */
export const mint = (url: string, token: string, to: string, amount: bigint): Promise<string> =>
  send(url, { from: to, to: token, data: tokenAbi.encodeFunctionData("mint", [to, amount]) });

/** Queues a transfer. */
export const transfer = (url: string, token: string, from: string, to: string, amount: bigint): Promise<string> =>
  send(url, { from, to: token, data: tokenAbi.encodeFunctionData("transfer", [to, amount]) });

export async function balanceOf(url: string, token: string, owner: string, block?: number): Promise<bigint> {
  const call = { to: token, data: tokenAbi.encodeFunctionData("balanceOf", [owner]) };
  return BigInt(await rpc<string>(url, "eth_call", call, block === undefined ? "latest" : toQuantity(block)));
}
