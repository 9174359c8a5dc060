// A lake's settings, and the rows that it should hold under them, worked out from the chain's receipts alone.
import { parseAbi, parseEvent } from "../../lib/abi/load.ts";
import { type Chain, TRANSFER } from "../support/chain.ts";
import { tracesOf } from "../support/node.ts";
import { feeOf, ZERO } from "../support/project.ts";
import { FACTORY, OTHER, TOKEN } from "../support/protocol.ts";
import type { Random } from "../support/random.ts";
import { GRID } from "./world.ts";

const events = parseAbi("event Transfer(address indexed from, address indexed to, uint256 value)", "");
const plain = { addresses: [], fromBlock: 0, abis: [{ events, fromBlock: 0 }] };
const factory = { addresses: [FACTORY], event: parseEvent("event Created(address indexed child)", ""), parameter: 0 };
const CONTRACTS = {
  other: { ...plain, name: "other", addresses: [OTHER], fromBlock: 7 },
  pool: { ...plain, name: "pool", factory },
  token: { ...plain, name: "token", addresses: [TOKEN] },
};

export function drawSettings(random: Random, scope: "all" | "contracts") {
  const names = random.pick([["token"], ["pool", "token"], ["other", "pool"], ["other", "pool", "token"]]);
  return { batches: GRID, scope, traces: random() < 0.3, contracts: names.map((name) => CONTRACTS[name]) };
}

export type Drawn = ReturnType<typeof drawSettings>;

/** Each block with the receipts and logs that the lake should keep; each log has the name of its contract, if any. */
export function keptBlocks({ blocks }: Chain, { scope, contracts }: Drawn) {
  const has = (name: string) => contracts.includes(CONTRACTS[name]);
  const children = new Set<string>();
  function nameOf({ address, blockNumber }) {
    if (has("pool") && children.has(address)) return "pool";
    return contracts.find(({ addresses, fromBlock }) => addresses.includes(address) && Number(blockNumber) >= fromBlock)
      ?.name;
  }
  return blocks.flatMap((mined) => {
    for (const log of mined.receipts.flatMap(({ logs }) => logs))
      if (log.address === FACTORY) children.add(`0x${log.topics[1].slice(26)}`);
    const named = mined.receipts.map((receipt) => ({
      ...receipt,
      logs: receipt.logs.map((log) => ({ ...log, name: nameOf(log) })),
    }));
    const isKept = ({ name, address }) => name || (has("pool") && address === FACTORY);
    const scoped = named
      .map((receipt) => ({ ...receipt, logs: receipt.logs.filter(isKept) }))
      .filter(({ logs }) => logs.length > 0);
    if (scope === "contracts" && scoped.length === 0) return [];
    return { number: Number(mined.block.number), receipts: scope === "all" ? named : scoped, frames: tracesOf(mined) };
  });
}

const transfersIn = (receipts) =>
  receipts.flatMap(({ logs, from: sender }) =>
    logs
      .filter(({ topics }) => topics[0] === TRANSFER)
      .map(({ name, address, topics, data, blockNumber }) => {
        const [from, to] = topics.slice(1).map((topic: string) => `0x${topic.slice(26)}`);
        return { name, address, from, to, sender, amount: BigInt(data), block: Number(blockNumber) };
      }),
  );
const sidesOf = (transfers) => new Set(transfers.flatMap(({ from, to }) => [from, to]).filter((side) => side !== ZERO));

/** By table: the columns to compare, and the rows that the blocks of one published date should give. */
export function expectedRows(blocks: ReturnType<typeof keptBlocks>, { contracts }: Drawn, hasTraces: boolean) {
  const receipts = blocks.flatMap((block) => block.receipts);
  const transfers = transfersIn(receipts);
  const created = ({ receipts, frames }) =>
    frames.filter(
      ({ type, traceAddress, transactionHash }) =>
        type === "create" &&
        (hasTraces || traceAddress.length === 0) &&
        receipts.some((receipt) => receipt.transactionHash === transactionHash && receipt.status === "0x1"),
    );
  const fees = receipts.reduce((sum, receipt) => sum + feeOf(receipt), 0n);
  const tokens = [...new Set(transfers.map(({ address }) => address))];
  const own = (name: string) => transfers.filter((each) => each.name === name);
  return {
    decoded_transfers: [
      "contract, from_addr, to_addr, amount",
      transfers.map(({ address, from, to, amount }) => [address, from, to, amount]),
    ],
    decoded_contract_creations: ["contract", blocks.flatMap(created).map(({ result }) => [result.address])],
    ...Object.fromEntries(
      contracts.map(({ name }) => [
        `decoded_${name}_transfer`,
        ["block_number, value", own(name).map(({ block, amount }) => [block, amount])],
      ]),
    ),
    curated_daily_metrics: [
      "block_count, transaction_count, transfer_count, active_addresses, fees",
      [[blocks.length, receipts.length, transfers.length, sidesOf(transfers).size, fees]],
    ],
    curated_daily_active: [
      "contract, active_addresses",
      tokens.map((token) => [token, sidesOf(transfers.filter(({ address }) => address === token)).size]),
    ],
    curated_daily_named_addresses: [
      "name, address, is_sender",
      contracts.flatMap(({ name }) => {
        const senders = new Set(own(name).map(({ sender }) => sender));
        return [...new Set([...sidesOf(own(name)), ...senders])].map((address) => [
          name,
          address,
          senders.has(address),
        ]);
      }),
    ],
  };
}
