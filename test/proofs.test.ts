import { join } from "node:path";
import {
  concat,
  encodeRlp,
  getCreateAddress,
  keccak256,
  toBeArray,
  toBeHex,
  toUtf8Bytes,
  ZeroAddress,
  ZeroHash,
} from "ethers";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { explainRejection } from "../lib/chain/advice.ts";
import { extract } from "../lib/chain/extract.ts";
import { RlpWriter } from "../lib/chain/rlp.ts";
import { hasRoot } from "../lib/chain/trie.ts";
import { Engine } from "../lib/lake/engine.ts";
import { Chain } from "./support/chain.ts";
import { orderedRoot } from "./support/commitments.ts";
import { corpusChains, corpusNames, recorded } from "./support/corpus.ts";
import { describeWith, SHARED } from "./support/needs.ts";

const SEEDED = { seed: 1, numRuns: 200 };
const ETHEREUM = { chainId: 31339 };
const chain = new Chain({ seed: 3, transactions: 6 }).mine(20);
const busy = () =>
  structuredClone(chain.blocks.find(({ receipts }) => receipts.length > 3 && receipts[0].logs.length > 0)!);
const checksOf = (reply, rules) => JSON.parse(extract(reply, rules).header.checks);
const flip = (hex: string) => hex.slice(0, -1) + (hex.at(-1) === "1" ? "2" : "1");
const int = (value) => toBeArray(BigInt(value));

/** A one-transaction block of another family, with roots that ethers works out from the given encodings. */
function blockWith(transaction, encoded: string, receiptFields = {}) {
  const { block } = structuredClone(chain.blocks[0]!);
  const hash = keccak256(encoded);
  const bloom = `0x${"0".repeat(512)}`;
  const receipt = {
    transactionHash: hash,
    status: "0x1",
    gasUsed: "0x0",
    cumulativeGasUsed: "0x0",
    effectiveGasPrice: "0x7",
    logs: [],
    logsBloom: bloom,
    ...receiptFields,
  };
  block.transactionsRoot = orderedRoot([encoded]);
  block.receiptsRoot = orderedRoot([concat([transaction.type, encodeRlp([int(1), "0x", bloom, []])])]);
  block.transactions = [
    {
      hash,
      from: chain.users[0],
      to: chain.users[1],
      gas: "0x5208",
      value: "0x9",
      input: "0xabcd",
      nonce: "0x3",
      chainId: "0xa4b1",
      ...transaction,
    },
  ];
  return { block, receipts: [receipt] };
}
const BODY = ["transactions_root", "transaction_hashes", "receipts_root"];

describe("encoding", () => {
  test("V3: RLP and trie roots agree with ethers and a naive trie, at every size where the keys change shape", () => {
    const values = fc.oneof(
      fc.integer({ min: 0, max: 20 }),
      fc.integer({ min: 126, max: 131 }),
      fc.integer({ min: 255, max: 290 }),
    );
    const rlp = new RlpWriter();
    fc.assert(
      fc.property(
        values,
        fc.bigInt({ min: 0n, max: 2n ** 256n - 1n }),
        fc.integer({ min: 0, max: 300 }),
        (count, big, size) => {
          const itemOf = (index) =>
            [BigInt(index), big >> BigInt(index), `0x${"7f".repeat((index * size) % 301)}`] as const;
          const root = orderedRoot(
            Array.from({ length: count }, (_, at) =>
              encodeRlp(itemOf(at).map((part) => (typeof part === "bigint" ? int(part) : part))),
            ),
          );
          const write = (at) =>
            rlp.each(itemOf(at), (part) => (typeof part === "bigint" ? rlp.integer(`${part}`) : rlp.bytes(part)));
          return hasRoot(rlp, root, count, write) && !hasRoot(rlp, flip(root), count, write);
        },
      ),
      { ...SEEDED, numRuns: 40 },
    );
  });

  test("V1, V5, V9: every transaction type from 0 to 4 proves", () => {
    const types = chain.blocks.flatMap((reply) => extract(reply, ETHEREUM).transactions.map(({ type }) => type));
    expect([...new Set(types)].sort()).toEqual([0, 1, 2, 3, 4]);
  });

  test("V2: later header fields are hashed when present, and unknown ones are named when the hash fails", () => {
    const { block } = structuredClone(chain.blocks[0]!);
    const bytes = "parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot logsBloom"
      .split(" ")
      .map((name) => block[name]);
    const numbers = "difficulty number gasLimit gasUsed timestamp".split(" ").map((name) => int(block[name]));
    const later = [
      int(block.baseFeePerGas),
      block.withdrawalsRoot,
      int(block.blobGasUsed),
      int(block.excessBlobGas),
      block.parentBeaconBlockRoot,
      block.requestsHash,
    ];
    Object.assign(block, { blockAccessListHash: ZeroHash, slotNumber: "0x0" });
    block.hash = keccak256(
      encodeRlp([...bytes, ...numbers, block.extraData, block.mixHash, block.nonce, ...later, ZeroHash, "0x"]),
    );
    expect(extract({ block, receipts: [] }, ETHEREUM).header.extra).toBe(
      JSON.stringify({ blockAccessListHash: ZeroHash, slotNumber: "0x0" }),
    );

    const reply = { block: { ...block, hash: ZeroHash, futureRoot: "0x01" }, receipts: [] };
    const failure = (() => {
      try {
        extract(reply, ETHEREUM);
      } catch (error) {
        return error;
      }
    })();
    expect(explainRejection(failure, reply, ETHEREUM)).toMatch(
      /header_hash.*futureRoot[\s\S]*id: 31339\n +checks: \{ from_block: 0, only: \[transactions_root, /,
    );
  });
});

describe("replies", () => {
  test("R24, R25: receipts that are absent, too few, null or of another fork are never taken for none", () => {
    const spoilers = [
      () => null,
      () => [],
      (all) => all.slice(1),
      (all) => all.with(1, null),
      (all) => all.toReversed(),
      (all) => all.map((one) => ({ ...one, blockHash: ZeroHash })),
    ];
    for (const spoil of spoilers)
      expect(() => extract({ ...busy(), receipts: spoil(busy().receipts) }, { ...ETHEREUM, checks: [] })).toThrow(
        /receipt/,
      );
  });

  test("C9, R31, V10, P5: what differs between nodes leaves the rows the same", () => {
    for (const reply of chain.blocks) {
      const other = structuredClone(reply);
      Object.assign(other.block, { size: "0x1", totalDifficulty: "0x5", author: "0x01" });
      for (const transaction of other.block.transactions) {
        transaction.from = `0x${transaction.from.slice(2).toUpperCase()}`;
        transaction.r = toBeHex(transaction.r, 32);
        if (transaction.type === "0x0")
          Object.assign(transaction, { type: undefined, chainId: null, accessList: [], maxFeePerGas: null });
        else transaction.yParity = undefined;
      }
      for (const receipt of other.receipts) {
        Object.assign(receipt, {
          type: undefined,
          from: undefined,
          root: "0x",
          logsBloom: undefined,
          effectiveGasPrice: undefined,
        });
        receipt.contractAddress ??= ZeroAddress;
        receipt.blobGasPrice ??= "0x1";
        for (const log of receipt.logs) Object.assign(log, { logIndex: "0x0", removed: undefined });
      }
      expect(extract(other, ETHEREUM)).toEqual(extract(reply, ETHEREUM));
    }
  });

  test("a creation's address is worked out where a client leaves it out", () => {
    const reply = structuredClone(chain.blocks.find(({ block }) => block.transactions.some(({ to }) => !to))!);
    for (const receipt of reply.receipts) receipt.contractAddress = null;
    const row = extract(reply, ETHEREUM).transactions.find(({ to_addr }) => !to_addr)!;
    expect(row.contract_address).toBe(
      getCreateAddress({ from: row.from_addr, nonce: BigInt(row.nonce) }).toLowerCase(),
    );
  });

  test("fuzz: with any one value replaced, a reply is refused, or its proved columns are unchanged and all of it is clean text", () => {
    const pathsOf = (value, path = []) =>
      value && typeof value === "object"
        ? [path, ...Object.keys(value).flatMap((key) => pathsOf(value[key], [...path, key]))]
        : [path];
    const junk = fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      fc.constantFrom(
        "0x",
        "0x0",
        "0x1\t",
        "0x\n0",
        "0xAB",
        "0X1",
        "0x-1",
        "0xıı",
        `0x${"f".repeat(64)}`,
        `0x${"f".repeat(200)}`,
      ),
    );
    const proved = ({ header, transactions, logs }) => [
      { ...header, uncles: 0 },
      logs,
      transactions.map((row) => ({ ...row, from_addr: 0, gas_price: 0, blob_gas_price: 0, contract_address: 0 })),
    ];
    const original = busy();
    const expected = proved(extract(original, ETHEREUM));
    fc.assert(
      fc.property(fc.constantFrom(...pathsOf(original).slice(1)), junk, (path, value) => {
        const reply = structuredClone(original);
        path.slice(0, -1).reduce((parent, key) => parent[key], reply)[path.at(-1)] = value;
        let block: ReturnType<typeof extract>;
        try {
          block = extract(reply, ETHEREUM);
        } catch {
          return;
        }
        expect(proved(block)).toEqual(expected);
        expect([block.header, ...block.transactions].flatMap(Object.values).join()).toMatch(/^[!-~]*$/);
      }),
      { ...SEEDED, numRuns: 3000 },
    );
  });
});

describe("families", () => {
  const [from, to] = chain.users;
  const call = [int(0x5208), to, int(9), "0xabcd"];
  const hash = toBeHex(77, 32);
  const huge = toBeHex(2n ** 256n - 1n);

  test.each([
    ["0x64", { requestId: hash }, [int(0xa4b1), hash, from, to, int(9)]],
    ["0x65", { gasPrice: "0x5" }, [int(0xa4b1), from, int(3), int(5), ...call]],
    ["0x66", { maxFeePerGas: "0x5", requestId: hash }, [int(0xa4b1), hash, from, int(5), ...call]],
    [
      "0x68",
      { maxFeePerGas: "0x5", ticketId: hash, refundTo: to, maxRefund: "0x0", submissionFeeRefund: "0x2" },
      [int(0xa4b1), int(3), from, int(5), ...call, hash, to, "0x", int(2)],
    ],
    [
      "0x69",
      {
        maxFeePerGas: huge,
        requestId: hash,
        l1BaseFee: "0x4",
        depositValue: "0x6",
        retryValue: "0x0",
        beneficiary: to,
        maxSubmissionFee: "0x8",
        refundTo: from,
        retryData: "0x",
      },
      [int(0xa4b1), hash, from, int(4), int(6), huge, int(0x5208), "0x", "0x", to, int(8), from, "0x"],
    ],
  ])("V8, V9: Arbitrum's type %s", (type, fields, items) => {
    const reply = blockWith({ type, ...fields }, concat([type, encodeRlp(items)]));
    expect(checksOf(reply, { chainId: 42170, checks: BODY })).toEqual(BODY);
    expect(() => extract(reply, { chainId: 1, checks: BODY })).toThrow(`unknown type ${type}`);
  });

  test("V9: type 0x7e is read by the chain, not by the byte", () => {
    const reply = blockWith(
      { type: "0x7e", queueIndex: "0x2", sender: from },
      concat(["0x7e", encodeRlp([int(2), ...call, from])]),
      { l1Fee: "0x5" },
    );
    expect(extract(reply, { chainId: 534352, checks: BODY }).transactions[0]).toMatchObject({
      gas_price: "0",
      l1_fee: null,
    });
    expect(() => extract(reply, { chainId: 10, checks: BODY })).toThrow(/does not match/);
  });

  test("C14: a Polygon block with a type 0x7f keeps its receipts root, and says that it has no transactions root", () => {
    const reply = blockWith({ type: "0x7f", gas: "0x0" }, "0x7fc0");
    expect(checksOf(reply, { chainId: 137, checks: BODY })).toEqual(["transaction_hashes", "receipts_root"]);
    const disguised = busy();
    disguised.block.transactions[0].type = "0x7f";
    expect(() => extract(disguised, { chainId: 137 })).toThrow(/receipts root/);
  });

  test("C13, V17: a system transaction outside the roots is stored and marked, and only on its own chain", () => {
    const withSystem = (hashOf) => {
      const { block, receipts } = busy();
      const own = hashOf(block);
      block.transactions.push({
        hash: own,
        from: ZeroAddress,
        to: ZeroAddress,
        gas: "0x0",
        gasPrice: "0x0",
        input: "0x",
      });
      receipts.push({
        transactionHash: own,
        status: "0x1",
        gasUsed: "0x0",
        cumulativeGasUsed: "0x0",
        logs: receipts[0].logs,
      });
      return { block, receipts };
    };
    const stateSync = withSystem((block) =>
      keccak256(concat([toUtf8Bytes("matic-bor-receipt-"), toBeHex(block.number, 8), block.hash])),
    );
    const other = withSystem(() => hash);
    for (const [reply, chainId] of [
      [stateSync, 137],
      [other, 999],
    ]) {
      const { transactions, logs } = extract(reply, { chainId });
      expect(transactions.filter((row) => row.is_unproved)).toEqual([transactions.at(-1)]);
      expect(logs.at(-1)!.transaction_index).toBe(transactions.length - 1);
    }
    for (const chainId of [1, 137]) expect(() => extract(other, { chainId })).toThrow(/does not match/);
  });

  test("V11, V12, V14, V15, V16, V20: a chain's preset says which checks apply, and a reply never does", () => {
    const unhashed = busy();
    unhashed.block.extraData = "0x01";
    expect(() => extract(unhashed, { chainId: 1 })).toThrow(/header hash/);
    for (const chainId of [250, 43114, 100]) expect(checksOf(unhashed, { chainId })).toEqual([...BODY, "gas_used"]);
    unhashed.block.number = toBeHex(25_349_537);
    expect(() => extract(unhashed, { chainId: 100 })).toThrow(/header hash/);
    expect(checksOf(busy(), { chainId: 8453 })).toEqual(["header_hash", ...BODY, "gas_used"]);

    const zk = busy();
    Object.assign(zk.block, { transactionsRoot: ZeroHash, receiptsRoot: ZeroHash });
    zk.receipts[0].root = zk.block.hash;
    expect(() => extract(zk, { chainId: 31339 })).toThrow(/does not match/);
    expect(extract(zk, { chainId: 324 }).transactions[0]).toMatchObject({
      status: Number(zk.receipts[0].status),
      state_root: null,
    });
  });

  test("V4, V18, V19: a bloom may have surplus bits on a Cosmos chain, must have each log's, and never stands in for the logs", () => {
    const rules = { chainId: 25, family: "cosmos" };
    const reply = busy();
    expect(checksOf(reply, { chainId: 25, checks: ["bloom"] })).toEqual(["bloom"]);
    reply.block.logsBloom = `0x${"f".repeat(512)}`;
    expect(checksOf(reply, rules)).toEqual(["bloom_subset"]);
    expect(() => extract(reply, { chainId: 25, checks: ["bloom"] })).toThrow(/bloom/);
    reply.block.logsBloom = `0x${"0".repeat(512)}`;
    expect(() => extract(reply, rules)).toThrow(/bloom/);
    expect(extract(reply, { chainId: 143, checks: BODY }).logs).toHaveLength(
      reply.receipts.flatMap(({ logs }) => logs).length,
    );
  });
});

describeWith(["shared"], "real blocks", () => {
  test.each(corpusChains())(
    "V1-V9, V13, C12, C13, R29: each block of %s proves, and none with a field or log altered",
    (name) => {
      for (const original of corpusNames(name).map(recorded)) {
        const { chainId, traceBlock, callTraces, ...reply } = original;
        const { header, transactions } = extract(original, { chainId, traces: Boolean(traceBlock ?? callTraces) });
        const at = transactions.findLastIndex((row) => !row.is_unproved && row.type < 5);
        const logged = reply.receipts.findLastIndex(
          ({ logs }, index) => logs.length > 0 && !transactions[index]!.is_unproved,
        );
        const hasReceiptsRoot = header.checks.includes("receipts_root");
        const changes = [
          header.checks.includes("header_hash") && (({ block }) => (block.stateRoot = flip(block.stateRoot))),
          at >= 0 && (({ block }) => (block.transactions[at].value = flip(block.transactions[at].value))),
          at >= 0 && hasReceiptsRoot && (({ receipts }) => (receipts[at].gasUsed = flip(receipts[at].gasUsed))),
          at >= 0 &&
            hasReceiptsRoot &&
            (({ block, receipts }) => (block.transactions[at].hash = receipts[at].transactionHash = ZeroHash)),
          logged >= 0 && (({ receipts }) => receipts[logged].logs.pop()),
          logged >= 0 &&
            (({ receipts }) => (receipts[logged].logs[0].address = flip(receipts[logged].logs[0].address))),
          reply.block.withdrawals?.length &&
            (({ block }) => (block.withdrawals[0].amount = flip(block.withdrawals[0].amount))),
        ];
        for (const change of changes.filter(Boolean)) {
          const altered = structuredClone(reply);
          change(altered);
          expect(() => extract(altered, { chainId }), `${name}/${header.block_number}: ${change}`).toThrow(
            /does not match/,
          );
        }
      }
    },
  );

  test("an unknown chain that fails is told its family", () => {
    const reply = recorded("optimism-sepolia/4089330");
    const rules = { chainId: 987654 };
    const advise = (error) => explainRejection(error, reply, rules);
    return expect(
      Promise.resolve()
        .then(() => extract(reply, rules))
        .catch(advise),
    ).resolves.toMatch(/transactions_root[\s\S]*id: 987654\n +family: op$/);
  });

  test("rows agree with ethereum-etl's", async () => {
    const engine = new Engine(1, () => ({}));
    const expected = (path) =>
      engine.rows(`FROM read_csv('${join(SHARED, "corpus/expected/ethereum-etl", path)}', all_varchar = true)`);
    const blockAt = (number) => extract(recorded(`ethereum/${number}`), { chainId: 1 });
    const same = (ours, theirs, names) => {
      for (const pair of names.split(" ")) {
        const [own, other = own] = pair.split("=");
        expect(ours[own]?.toString() ?? null, pair).toBe(theirs[other]);
      }
      compared++;
    };
    let compared = 0;
    for (const folder of ["block_with_logs", "blocks_with_transactions"]) {
      for (const row of await expected(`test_export_blocks_job/${folder}/expected_blocks.csv`)) {
        const names =
          "block_hash=hash parent_hash nonce sha3_uncles logs_bloom transactions_root state_root receipts_root miner difficulty extra_data";
        same(
          blockAt(row.number).header,
          row,
          `${names} gas_limit gas_used block_timestamp=timestamp transaction_count base_fee_per_gas`,
        );
      }
      for (const row of await expected(`test_export_blocks_job/${folder}/expected_transactions.csv`)) {
        const names =
          "transaction_hash=hash nonce block_hash from_addr=from_address to_addr=to_address value gas_limit=gas gas_price input block_timestamp";
        same(
          blockAt(row.block_number).transactions[row.transaction_index],
          row,
          `${names} max_fee_per_gas type=transaction_type`,
        );
      }
    }
    for (const row of await expected("test_export_receipts_job/receipts_with_logs/expected_receipts.csv")) {
      same(
        blockAt(row.block_number).transactions[row.transaction_index],
        row,
        "transaction_hash cumulative_gas_used gas_used contract_address state_root=root status",
      );
    }
    for (const row of await expected("test_export_receipts_job/receipts_with_logs/expected_logs.csv")) {
      const log = blockAt(row.block_number).logs[row.log_index];
      same(
        { ...log, topics: [log.topic0, log.topic1, log.topic2, log.topic3].filter(Boolean) },
        row,
        "transaction_hash transaction_index block_hash address data topics",
      );
    }
    expect(compared).toBe(17);
    await engine.close();
  });
});
