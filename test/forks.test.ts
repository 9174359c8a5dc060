// Blocks of forks that this release does not know, and of chains whose rules differ.
import { concat, encodeRlp, keccak256, toBeArray, toBeHex } from "ethers";
import { describe, expect, test } from "vitest";
import { ChainNode } from "../lib/chain/node.ts";
import { Rpc } from "../lib/rpc/client.ts";
import { Chain, quantity } from "./support/chain.ts";
import { ask, atEnd, attempt, folder, publishedFiles, startReplay, statusOf, truthOf, varve } from "./support/cli.ts";
import { encodeReceipt, encodeTransaction, headerItems, orderedRoot } from "./support/commitments.ts";
import { describeWith } from "./support/needs.ts";
import { nodeOf, projectAt } from "./support/project.ts";

const chain = new Chain({ seed: 3, transactions: 6 }).mine(20);
const busy = () =>
  structuredClone(chain.blocks.find(({ receipts }) => receipts.length > 3 && receipts[0].logs.length > 0));
const ROOT = toBeHex(0xabc, 32);

/** A node that has one block, and what `more` gives by method. */
async function fetched(mined, more = {}, rules = {}) {
  const results = { eth_getBlockByNumber: mined.block, eth_getBlockReceipts: mined.receipts, ...more };
  const reply = ({ id, method }) =>
    method in results ? { id, result: results[method] } : { id, error: { code: -32601 } };
  const send = async (body: string) => ({ status: 200, text: JSON.stringify([JSON.parse(body)].flat().map(reply)) });
  const hooks = { signal: new AbortController().signal, warn() {}, sleep: async () => {} };
  const rpc = new Rpc(
    { urls: ["http://node"], patienceMs: 60_000 },
    { ...hooks, connect: async () => ({ send, close() {} }) },
  );
  const node = new ChainNode(rpc, { chainId: chain.chainId, ...rules });
  return (await node.blocks([Number(mined.block.number)]).finally(() => rpc.close())).blocks[0];
}

/** Gives the block the hash of its header with `tail` after it. */
function sealed(mined, tail = []) {
  const raw = encodeRlp([...headerItems(mined.block), ...tail]);
  mined.block.hash = keccak256(raw);
  for (const part of mined.receipts.flatMap((receipt) => [receipt, ...receipt.logs])) part.blockHash = mined.block.hash;
  return raw;
}

/** A block whose first transaction has these fields and bytes. */
function withFirst(fields, raw: string, receiptFields = {}, encodedReceipt?: (plain: string) => string) {
  const mined = busy();
  const { block, receipts } = mined;
  block.transactionsRoot = orderedRoot([raw, ...block.transactions.slice(1).map(encodeTransaction)]);
  block.transactions[0] = { ...fields, hash: keccak256(raw) };
  Object.assign(receipts[0], { type: fields.type, transactionHash: keccak256(raw), ...receiptFields });
  const encoded = receipts.map((receipt) => encodeReceipt(receipt));
  block.receiptsRoot = orderedRoot(encoded.with(0, encodedReceipt?.(receipts[0]) ?? encoded[0]));
  sealed(mined);
  return mined;
}

describe("a header with unknown fields", () => {
  test("is proved in any order of them, among fields that are not hashed", async () => {
    const mined = busy();
    sealed(mined, [ROOT, "0x", toBeArray(0x123)]);
    Object.assign(mined.block, { aCount: "0x123", author: chain.users[0], mZero: "0x0", zRoot: ROOT });
    expect((await fetched(mined)).header.extra).toBe(JSON.stringify({ zRoot: ROOT, mZero: "0x0", aCount: "0x123" }));
  });

  test("is taken from its raw bytes where the JSON lacks one, and its known fields must be those bytes'", async () => {
    const mined = busy();
    const raw = { debug_getRawHeader: sealed(mined, ["0x05", ROOT]) };
    mined.block.newRoot = ROOT;
    expect((await fetched(mined, raw)).header.extra).toBe(JSON.stringify({ field22: "0x05", newRoot: ROOT }));
    await expect(fetched(mined)).rejects.toThrow(/header hash does not match/);
    mined.block.gasLimit = "0x1";
    await expect(fetched(mined, raw)).rejects.toThrow(/header hash does not match/);
  });

  test("cannot hide a known field, and with it the withdrawals", async () => {
    const mined = busy();
    const raw = { debug_getRawHeader: sealed(mined) };
    for (const name of ["requestsHash", "parentBeaconBlockRoot", "excessBlobGas", "blobGasUsed", "withdrawalsRoot"]) {
      const { [name]: value, ...rest } = mined.block;
      mined.block = { [`${name}2`]: value, ...rest };
      await expect(fetched(mined, raw)).rejects.toThrow(/header hash does not match/);
    }
  });
});

describe("a transaction of an unknown type", () => {
  const RAW = "0x33c50102030405";
  const forked = () => withFirst({ type: "0x33", nonce: ROOT.replace("0x0", "0xf"), calls: [] }, RAW);
  const bytes = { eth_getRawTransactionByHash: RAW };

  test("is stored as its bytes, and only its own row is unproved", async () => {
    const { header, transactions, logs } = await fetched(forked(), bytes);
    expect(transactions.map((row) => row.is_unproved)).toEqual(transactions.map((_, at) => at === 0));
    expect(JSON.parse(transactions[0].extra)).toEqual({ raw: RAW });
    expect(JSON.parse(header.checks)).toEqual(expect.arrayContaining(["transactions_root", "receipts_root"]));
    expect(logs).toHaveLength(busy().receipts.flatMap((receipt) => receipt.logs).length);
  });

  test("leaves all its block's transactions unproved where the node has no bytes", async () => {
    for (const more of [{}, { eth_getRawTransactionByHash: null }]) {
      const { header, transactions } = await fetched(forked(), more);
      expect(transactions.every((row) => row.is_unproved)).toBe(true);
      expect(JSON.parse(header.checks)).toEqual(["header_hash", "receipts_root", "gas_used", "withdrawals_root"]);
    }
  });

  test("the OP stack's 0x7d, whose bytes are its input, needs no call", async () => {
    const mined = withFirst({ type: "0x7d", input: "0xc101", gas: "0x0" }, "0x7dc101");
    expect(JSON.parse((await fetched(mined, {}, { chainId: 10 })).transactions[0].extra).raw).toBe("0x7dc101");
  });

  test.each([
    ["drops a log", ({ receipts }) => receipts[0].logs.pop(), {}],
    ["drops a log, with the bytes", ({ receipts }) => receipts[0].logs.pop(), bytes],
    ["alters another transaction", ({ block }) => (block.transactions[1].value = "0x777"), bytes],
    ["gives other bytes", () => {}, { eth_getRawTransactionByHash: "0x33c0" }],
    ["gives the bytes under another type", () => {}, { eth_getRawTransactionByHash: RAW.replace("33", "34") }],
  ])("a node that %s is caught", async (_, lie, more) => {
    const mined = forked();
    lie(mined);
    await expect(fetched(mined, more)).rejects.toThrow(/does not match/);
  });

  test("a node cannot add one outside the roots, where a chain has such transactions", async () => {
    const mined = busy();
    mined.block.transactions[0].value = "0x777";
    mined.block.transactions.push({ type: "0x33", hash: ROOT });
    mined.receipts.push({ transactionHash: ROOT, status: "0x1", gasUsed: "0x0", cumulativeGasUsed: "0x0", logs: [] });
    await expect(fetched(mined, {}, { chainId: 999 })).rejects.toThrow(/no root vouches/);
  });

  test("a node cannot call a known type unknown, to escape the transactions root", async () => {
    const mined = structuredClone(chain.blocks.find(({ receipts }) => receipts.some(({ type }) => type === "0x0")));
    const victim = mined.block.transactions.find(({ type }) => type === "0x0");
    // 0x78 takes no type byte on Arbitrum, and 0x100 has a low byte of 0.
    for (const type of ["0x33", "0x78", "0x100"]) {
      Object.assign(victim, { type, value: "0x777" });
      await expect(fetched(mined)).rejects.toThrow(/On every attempt/);
    }
  });
});

describe("chains", () => {
  const [from, to] = chain.users;
  const int = (value) => toBeArray(BigInt(value));

  test.each([
    [{ ethValue: "0x7", ethTxValue: "0x0" }, [int(7), "0xab", "0x"]],
    [{}, ["0x", "0xab"]],
  ])("Mantle's deposit with %j", async (more, tail) => {
    const fields = { type: "0x7e", sourceHash: ROOT, from, to, mint: "0x2", value: "0x3", gas: "0x4", input: "0xab" };
    const mined = withFirst(
      { ...fields, ...more },
      concat(["0x7e", encodeRlp([ROOT, from, to, int(2), int(3), int(4), "0x", ...tail])]),
    );
    mined.receipts[1].l1Fee = "0x9";
    // Until Arsia, in 2026, the L1 fee was charged as gas.
    expect((await fetched(mined, {}, { chainId: 5000 })).transactions[1]).toMatchObject({
      is_unproved: false,
      l1_fee: null,
    });
    await expect(fetched(mined, {}, { chainId: 10 })).rejects.toThrow(/mantle family/);
  });

  test("Celo's fee in a token is proved, and is no fee in the chain's coin", async () => {
    const fields = {
      ...{ type: "0x7b", chainId: quantity(42220), nonce: "0x1", maxPriorityFeePerGas: "0x2", maxFeePerGas: "0x3" },
      ...{
        gas: "0x4",
        from,
        to,
        value: "0x5",
        input: "0x",
        accessList: [],
        feeCurrency: from,
        v: "0x1",
        r: "0x6",
        s: "0x7",
      },
    };
    const raw = concat([
      "0x7b",
      encodeRlp([...[42220, 1, 2, 3, 4].map(int), to, int(5), "0x", [], from, ...[1, 6, 7].map(int)]),
    ]);
    const mined = withFirst(fields, raw, { baseFee: "0x8" }, (receipt) => encodeReceipt(receipt, [int(8)]));
    const number = Number(mined.block.number);
    const celo = new Chain({ chainId: 42220 });
    celo.blocks.splice(0, 1, ...chain.blocks.slice(0, number), mined);
    const project = projectAt(folder());
    await project.varve("backfill", "--rpc", (await nodeOf(celo)).url, "--blocks", `${number}:`);
    await project.varve("verify");
    const rows = await project.ask(
      "SELECT total_fee = 0 AS is_free FROM decoded_transaction_fees ORDER BY transaction_index",
    );
    expect(rows.map(({ is_free }) => is_free)).toEqual(mined.receipts.map((_, at) => at === 0));
  });

  test("checks: takes a from_block, and leaves the other heights as they are", async () => {
    const node = await nodeOf(chain);
    node.tamper = (_, result) =>
      void (["0x5", "0x6"].includes(result?.number) && Object.assign(result, { extraData: "0x01" }));
    const backfill = (checks: string) => {
      const project = projectAt(folder({ "varve.yaml": `chains: { checks: ${checks} }` }));
      return project
        .attempt("backfill", "--rpc", node.url, "--blocks", "4:8")
        .then((result) => ({ ...result, project }));
    };
    const { project, code } = await backfill("[{ from_block: 5, only: [receipts_root] }, { from_block: 7 }]");
    expect(code).toBe(0);
    const rows = await project.ask(
      "SELECT checks LIKE '%header_hash%' AS hashed FROM raw_blocks ORDER BY block_number",
    );
    expect(rows.map(({ hashed }) => hashed)).toEqual([true, false, false, true]);
    expect((await backfill("{ from_block: 6, only: [receipts_root] }")).stderr).toMatch(
      /checks: \{ from_block: 5, only/,
    );
  });
});

describe("Avalanche since ACP-194", () => {
  /** From block 6 on, each even block settles the two that lie three and four before it. */
  function settling() {
    const avalanche = new Chain({ chainId: 43114, blocksPerDay: 12 }).mine(30);
    for (let number = 6, settled = 5; number <= 30; number++) {
      const through = Math.max(settled, number % 2 ? 0 : number - 3);
      const receipts = avalanche.blocks.slice(settled + 1, through + 1).flatMap((mined) => mined.receipts);
      const fields = { receiptsRoot: orderedRoot(receipts.map((each) => encodeReceipt(each))), gasUsed: "0xffffff" };
      Object.assign(avalanche.blocks[number].block, { ...fields, settledHeight: quantity(through) });
      settled = through;
    }
    return avalanche;
  }

  test("a stream proves each block by the one that settles it, and so does verify", async () => {
    const node = await nodeOf(settling());
    node.chain.finalized = 27;
    const project = projectAt(folder());
    await project.varve("run", "--rpc", node.url, "--from", 0, "--until", 27);
    await project.varve("verify");
    const [found] = await project.ask(
      "SELECT sum(log_count) AS logs, min(block_number) FILTER (checks LIKE '%settled%') AS since FROM raw_blocks",
    );
    const logs = node.chain.blocks.slice(0, 28).flatMap(({ receipts }) => receipts.flatMap((receipt) => receipt.logs));
    expect(found).toEqual({ logs: logs.length, since: 6 });
  });

  test("a dropped log is caught, and a block that nothing has settled is held back", async () => {
    const server = await nodeOf(settling());
    const rpc = new Rpc(
      { urls: [server.url], patienceMs: 60_000 },
      { signal: new AbortController().signal, warn() {}, sleep: async () => {} },
    );
    atEnd(() => rpc.close());
    const node = new ChainNode(rpc, { chainId: 43114 });
    expect((await node.blocks([26, 27, 28, 29], 20)).blocks.map(({ header }) => header.block_number)).toEqual([26, 27]);
    const { block, receipts } = server.chain.blocks.slice(10).find(({ receipts }) => receipts[0]?.logs.length > 0);
    receipts[0].logs.pop();
    await expect(node.blocks([Number(block.number)])).rejects.toThrow(/On every attempt.*do not match/);
  });
});

describeWith(["shared"], "fork day on the replaying node", () => {
  const CHAIN = ["--blocks", 40, "--txs", 8, "--blocks-per-day", 10, "--fork", 15];

  test("a stream goes on with no setting; without raw bytes status says so, and a repair gives the same lake", async () => {
    const [full, bare] = await Promise.all([
      startReplay(...CHAIN),
      startReplay(...CHAIN, "--without", "eth_getRawTransactionByHash,debug_getRawHeader"),
    ]);
    const [proved, marked] = [folder(), folder()];
    const stream = (url: string, lake: string) =>
      varve(["run", "--rpc", url, "--lake", lake, "--from", 0, "--until", 39]);
    const [{ stderr }] = await Promise.all([stream(full.url, proved), stream(bare.url, marked)]);
    expect(stderr).toMatch(/unknown type 0x7b/);
    const truth = await truthOf(proved);
    expect(truth).toEqual(await full.call("replay_truth", 0, 40));
    expect(await truthOf(marked)).toEqual(truth);
    const unproved = (lake: string) =>
      ask(lake, "SELECT DISTINCT type = 123 AS is_new FROM raw_transactions WHERE is_unproved ORDER BY 1");
    expect(await Promise.all([proved, marked].map(unproved))).toEqual([
      [{ is_new: true }],
      [{ is_new: false }, { is_new: true }],
    ]);

    const advised = async (lake: string) => (await statusOf(lake)).findings.map(({ command }) => command);
    expect(await advised(proved)).toEqual([]);
    expect(await advised(marked)).toEqual(["varve verify --repair"]);
    expect(await attempt(["verify", "--lake", marked])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/is_unproved/),
    });
    expect((await varve(["verify", "--repair", "--lake", marked, "--rpc", full.url])).stdout).toMatch(/now proved/);
    expect(await advised(marked)).toEqual([]);
    expect(publishedFiles(marked)).toEqual(publishedFiles(proved));
    await varve(["verify", "--rebuild", "--lake", marked]);
  });
});
