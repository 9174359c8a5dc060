// Makes the simulated chain's blocks. Every commitment is valid; signatures, state roots and gas figures are made up.
import { getCreateAddress, id, keccak256, sha256, toBeHex, zeroPadValue } from "ethers";
import {
  bloomOf,
  EMPTY_LIST_HASH,
  encodeReceipt,
  encodeTransaction,
  encodeWithdrawal,
  headerHash,
  type Json,
  orderedRoot,
} from "./commitments.ts";
import type { Random } from "./random.ts";

export interface Log {
  address: string;
  topics: string[];
  data: string;
}

/** What eth_getBlockByNumber(n, true) and eth_getBlockReceipts answer. */
export interface Mined {
  block: Json;
  receipts: Json[];
}

interface World {
  chainId: number;
  random: Random;
  users: string[];
  tokens: string[];
}

interface Plan {
  number: number;
  parentHash: string;
  timestamp: number;
  /** How many random transactions come first. */
  transactions: number;
  /** Then comes one successful call for each list of logs. */
  planted: Log[][];
}

export const TRANSFER = id("Transfer(address,address,uint256)");
const GWEI = 1e9;
const GAS_PER_BLOB = 131_072;

export const quantity = (value: number | bigint) => `0x${value.toString(16)}`;

export const transferLog = (token: string, from: string, to: string, amount: bigint | number): Log => ({
  address: token,
  topics: [TRANSFER, zeroPadValue(from, 32), zeroPadValue(to, 32)],
  data: toBeHex(amount, 32),
});

const times = <Item>(count: number, make: (index: number) => Item) => Array.from({ length: count }, (_, i) => make(i));
const sum = (items: Json[], field: string) => items.reduce((total, item) => total + Number(item[field] ?? 0), 0);

export function makeBlock(world: World, plan: Plan): Mined {
  const { random, users } = world;
  const baseFee = GWEI + random.int(20 * GWEI);
  const executed = [
    ...times(plan.transactions, () => execute(world, baseFee)),
    ...plan.planted.map((logs) => execute(world, baseFee, logs)),
  ];
  const receipts = executed.map(({ receipt }) => receipt);
  let gasUsed = 0;
  for (const receipt of receipts) {
    gasUsed += Number(receipt.gasUsed);
    receipt.cumulativeGasUsed = quantity(gasUsed);
  }
  const withdrawals = times(plan.number === 0 ? 0 : random.int(3), (position) => ({
    index: quantity(2 * plan.number + position),
    validatorIndex: quantity(random.int(1e6)),
    address: random.pick(users),
    amount: quantity(random.int(GWEI)),
  }));

  const header = {
    parentHash: plan.parentHash,
    sha3Uncles: EMPTY_LIST_HASH,
    miner: random.pick(users),
    stateRoot: random.hex(32),
    transactionsRoot: orderedRoot(executed.map(({ encoded }) => encoded)),
    receiptsRoot: orderedRoot(receipts.map((receipt) => encodeReceipt(receipt))),
    logsBloom: toBeHex(
      receipts.reduce((bits, receipt) => bits | BigInt(receipt.logsBloom), 0n),
      256,
    ),
    difficulty: "0x0",
    number: quantity(plan.number),
    gasLimit: quantity(Math.max(36_000_000, gasUsed)),
    gasUsed: quantity(gasUsed),
    timestamp: quantity(plan.timestamp),
    extraData: random.hex(random.int(8)),
    mixHash: random.hex(32),
    nonce: "0x0000000000000000",
    baseFeePerGas: quantity(baseFee),
    withdrawalsRoot: orderedRoot(withdrawals.map(encodeWithdrawal)),
    blobGasUsed: quantity(sum(receipts, "blobGasUsed")),
    excessBlobGas: "0x0",
    parentBeaconBlockRoot: random.hex(32),
    requestsHash: sha256("0x"),
  };
  const hash = headerHash(header);

  const place = (index: number) => ({ blockHash: hash, blockNumber: header.number, transactionIndex: quantity(index) });
  const transactions = executed.map(({ tx }, index) => ({ ...tx, ...place(index) }));
  const size = quantity(executed.reduce((bytes, { encoded }) => bytes + encoded.length / 2, 640));
  let logIndex = 0;
  return {
    block: { ...header, hash, size, uncles: [], transactions, withdrawals },
    receipts: receipts.map((receipt, index) => ({
      ...receipt,
      ...place(index),
      logs: receipt.logs.map((log: Log) => ({
        ...log,
        ...place(index),
        transactionHash: receipt.transactionHash,
        logIndex: quantity(logIndex++),
        removed: false,
      })),
    })),
  };
}

/** A transaction and its receipt, which have no place in a block yet. */
function execute(world: World, baseFee: number, planted?: Log[]) {
  const { random } = world;
  const tx = makeTransaction(world, baseFee, planted);
  const encoded = encodeTransaction(tx);
  tx.hash = keccak256(encoded);
  const failed = !planted && random() < 0.1;
  const logs = planted?.map(inLowercase) ?? times(failed ? 0 : random.int(4), () => makeLog(world));
  const blobs = tx.blobVersionedHashes?.length;
  const receipt: Json = {
    type: tx.type,
    transactionHash: tx.hash,
    from: tx.from,
    to: tx.to,
    contractAddress: tx.to ? null : getCreateAddress(tx).toLowerCase(),
    status: failed ? "0x0" : "0x1",
    gasUsed: quantity(21_000 + random.int(Number(tx.gas) - 21_000)),
    effectiveGasPrice: tx.gasPrice,
    ...(blobs && { blobGasUsed: quantity(blobs * GAS_PER_BLOB), blobGasPrice: "0x1" }),
    logs,
    logsBloom: bloomOf(logs),
  };
  return { tx, encoded, receipt };
}

function makeTransaction(world: World, baseFee: number, planted?: Log[]): Json {
  const { random, users, tokens } = world;
  const type = random.pick([0, 1, 2, 2, 2, 3, 4]);
  const creates = !planted && type < 3 && random() < 0.1; // Blob and set-code transactions must have a recipient.
  const chainId = quantity(world.chainId);
  const tip = random.int(2 * GWEI);
  const { yParity, ...signature } = makeSignature(random);
  const tx: Json = {
    type: quantity(type),
    chainId,
    nonce: quantity(random.int(1e6)),
    from: random.pick(users),
    to: creates ? null : (planted?.[0]?.address.toLowerCase() ?? random.pick([...users, ...tokens])),
    value: random() < 0.5 ? "0x0" : quantity(BigInt(random.hex(9))),
    input: random.hex(creates ? 60 : random.pick([0, 4, 68])),
    gas: quantity(50_000 + random.int(200_000)),
    gasPrice: quantity(baseFee + tip),
    ...signature,
  };
  if (type === 0) return { ...tx, v: quantity(35 + 2 * world.chainId + Number(yParity)) };

  tx.v = tx.yParity = yParity;
  tx.accessList = times(random.int(2), () => ({
    address: random.pick(tokens),
    storageKeys: times(random.int(3), () => random.hex(32)),
  }));
  if (type >= 2) {
    tx.maxPriorityFeePerGas = quantity(tip);
    tx.maxFeePerGas = quantity(2 * baseFee + tip);
  }
  if (type === 3) {
    tx.maxFeePerBlobGas = quantity(1 + random.int(GWEI));
    tx.blobVersionedHashes = times(1 + random.int(2), () => `0x01${random.hex(31).slice(2)}`);
  }
  if (type === 4) {
    const nonce = quantity(random.int(9));
    tx.authorizationList = [{ chainId, address: random.pick(tokens), nonce, ...makeSignature(random) }];
  }
  return tx;
}

function makeSignature(random: Random) {
  const s = BigInt(random.hex(32)) >> 2n; // Only the lower half of the curve's order is allowed.
  return { r: quantity(BigInt(random.hex(32))), s: quantity(s), yParity: quantity(random.int(2)) };
}

function makeLog({ random, users, tokens }: World): Log {
  if (random() < 0.7) {
    const amount = BigInt(random.hex(random.pick([2, 9, 9, 24]))); // Some fit neither a float nor 128 bits.
    return transferLog(random.pick(tokens), random.pick(users), random.pick(users), amount);
  }
  const topics = times(random.int(5), () => random.hex(32));
  return { address: random.hex(20), topics, data: random.hex(random.pick([0, 1, 32, 64])) };
}

const inLowercase = ({ address, topics, data }: Log): Log => ({
  address: address.toLowerCase(),
  topics: topics.map((topic) => topic.toLowerCase()),
  data: data.toLowerCase(),
});
