// Ethereum's hashes, blooms and roots by way of ethers. It shares no code with the product, which it is there to check.
import { concat, encodeRlp, keccak256, type RlpStructuredDataish, Transaction, toBeArray, toBeHex } from "ethers";

/** A JSON-RPC object, which tests read and bend freely. */
// biome-ignore lint/suspicious/noExplicitAny: a node's replies have no fixed shape
export type Json = any;

export const EMPTY_LIST_HASH = keccak256(encodeRlp([]));

const signatureOf = ({ r, s, yParity, v }: Json) => ({
  r: toBeHex(r, 32),
  s: toBeHex(s, 32),
  v: Number(yParity ?? v),
});

export function encodeTransaction(tx: Json) {
  const type = Number(tx.type);
  const { chainId, to, value, accessList, maxFeePerGas, maxPriorityFeePerGas, maxFeePerBlobGas } = tx;
  return Transaction.from({
    ...{ type, chainId, to, value, accessList, maxFeePerGas, maxPriorityFeePerGas, maxFeePerBlobGas },
    nonce: Number(tx.nonce),
    gasLimit: tx.gas,
    gasPrice: type < 2 ? tx.gasPrice : null,
    data: tx.input,
    blobVersionedHashes: tx.blobVersionedHashes,
    authorizationList: tx.authorizationList?.map((each: Json) => ({ ...each, signature: signatureOf(each) })),
    signature: signatureOf(tx),
  }).serialized;
}

export function encodeReceipt(receipt: Json, more: RlpStructuredDataish[] = []) {
  const logs = receipt.logs.map((log: Json) => [log.address, log.topics, log.data]);
  const body = encodeRlp([
    toBeArray(receipt.status),
    toBeArray(receipt.cumulativeGasUsed),
    receipt.logsBloom,
    logs,
    ...more,
  ]);
  return concat([toBeArray(receipt.type), body]);
}

export const encodeWithdrawal = ({ index, validatorIndex, address, amount }: Json) =>
  encodeRlp([toBeArray(index), toBeArray(validatorIndex), address, toBeArray(amount)]);

export function headerItems(h: Json) {
  const integers = (...values: string[]) => values.map((value) => toBeArray(value));
  return [
    ...[h.parentHash, h.sha3Uncles, h.miner, h.stateRoot, h.transactionsRoot, h.receiptsRoot, h.logsBloom],
    ...integers(h.difficulty, h.number, h.gasLimit, h.gasUsed, h.timestamp),
    ...[h.extraData, h.mixHash, h.nonce, toBeArray(h.baseFeePerGas), h.withdrawalsRoot],
    ...integers(h.blobGasUsed, h.excessBlobGas),
    ...[h.parentBeaconBlockRoot, h.requestsHash],
  ];
}

export const headerHash = (header: Json) => keccak256(encodeRlp(headerItems(header)));

export function bloomOf(logs: readonly { address: string; topics: string[] }[]) {
  let bits = 0n;
  for (const item of new Set(logs.flatMap((log) => [log.address, ...log.topics]))) {
    const digest = BigInt(keccak256(item));
    for (const shift of [240n, 224n, 208n]) bits |= 1n << ((digest >> shift) & 2047n);
  }
  return `0x${bits.toString(16).padStart(512, "0")}`;
}

/** The root of the Merkle-Patricia trie that holds each value under the RLP of its position. */
export function orderedRoot(values: readonly string[]) {
  const entries = values.map((value, position): Entry => [encodeRlp(toBeArray(position)).slice(2), value]);
  return keccak256(encodeRlp(trieNode(entries)));
}

type Entry = [nibbles: string, value: string];

// No RLP key is a prefix of another, so a branch never holds a value of its own.
function trieNode(entries: Entry[], path = ""): RlpStructuredDataish {
  if (entries.length === 0) return "0x";
  const [key, value] = entries[0]!;
  if (entries.length === 1) return [hexPrefix(path + key, 2), value];

  const below = (nibble: string) =>
    entries.filter(([each]) => each[0] === nibble).map(([each, held]): Entry => [each.slice(1), held]);
  if (below(key[0]!).length === entries.length) return trieNode(below(key[0]!), path + key[0]);

  const branch = [...Array.from({ length: 16 }, (_, nibble) => link(trieNode(below(nibble.toString(16))))), "0x"];
  return path ? [hexPrefix(path, 0), link(branch)] : branch;
}

const hexPrefix = (nibbles: string, flag: 0 | 2) => `0x${nibbles.length % 2 ? flag + 1 : `${flag}0`}${nibbles}`;

/** A node shorter than a hash is held in place. */
function link(node: RlpStructuredDataish) {
  const encoded = encodeRlp(node);
  return encoded.length < 2 + 64 ? node : keccak256(encoded);
}
