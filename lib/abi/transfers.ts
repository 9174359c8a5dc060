import { compileEvent } from "./decode.ts";
import type { RawLog } from "./event.ts";
import { addressAt, decimalAt, WORD } from "./words.ts";

export interface Transfer {
  /** Position within an ERC-1155 batch, otherwise 0. */
  batch_index: number;
  /** Null when the log does not say whether its number is an amount or an id. The number is then in `token_id`. */
  standard: "erc20" | "erc721" | "erc1155" | null;
  from_addr: string;
  to_addr: string;
  amount: string | null;
  token_id: string | null;
}

const TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
const TRANSFER_SINGLE = "0xc3d58168c5ae7397731d063d5bbf3d657854427343f4c083240f7aacaa2d0f62";
const TRANSFER_BATCH = "0x4a39dc06d4c0dbc64b70af90fd698a233a518aa5d07e595d983b8c0526c8f7fb";
const DEPOSIT = "0xe1fffcc4923d04b559f4d29a8bfc6cda04eb5b0d3c460751c2402c5c5cc9109c";
const WITHDRAWAL = "0x7fcf532c15f0a6db0bd6d0e038bea71d30d808c7d98cb3bf7268a95bf5081b65";

/** The topic0 of each event that is a transfer whoever emits it. */
export const TRANSFER_TOPICS: readonly string[] = [TRANSFER, TRANSFER_SINGLE, TRANSFER_BATCH];
/** Transfers only for a wrapper such as WETH9: contracts that are not tokens use the same signatures. */
export const WRAPPER_TOPICS: readonly string[] = [DEPOSIT, WITHDRAWAL];

const ZERO_ADDRESS = `0x${"0".repeat(40)}`;
const CRYPTOKITTIES = "0x06012c8cf97bead5deae237070f9587f8e7a266d";

/** Where a word starts in `0x` text, which is also the length of the text before it. */
const word = (index: number) => 2 + index * WORD;

function one(
  standard: Transfer["standard"],
  from_addr: string | undefined,
  to_addr: string | undefined,
  amount: string | null,
  token_id: string | null,
): Transfer[] | undefined {
  if (from_addr === undefined || to_addr === undefined) return undefined;
  return [{ batch_index: 0, standard, from_addr, to_addr, amount, token_id }];
}

/** Three layouts share this topic0, since `indexed` is no part of a signature. */
function transfer({ address, topic1, topic2, topic3, data }: RawLog): Transfer[] | undefined {
  if (topic1 === null) {
    if (data.length !== word(3)) return undefined;
    const standard = address === CRYPTOKITTIES ? "erc721" : null;
    return one(standard, addressAt(data, 2), addressAt(data, word(1)), standard && "1", decimalAt(data, word(2)));
  }
  if (topic2 === null || data.length !== word(topic3 === null ? 1 : 0)) return undefined;
  return topic3 === null
    ? one("erc20", addressAt(topic1, 2), addressAt(topic2, 2), decimalAt(data, 2), null)
    : one("erc721", addressAt(topic1, 2), addressAt(topic2, 2), "1", decimalAt(topic3, 2));
}

function single({ topic1, topic2, topic3, data }: RawLog): Transfer[] | undefined {
  if (topic3 === null || data.length !== word(2) || addressAt(topic1!, 2) === undefined) return undefined;
  return one("erc1155", addressAt(topic2!, 2), addressAt(topic3, 2), decimalAt(data, word(1)), decimalAt(data, 2));
}

const readBatch = compileEvent({
  name: "TransferBatch",
  signature: "TransferBatch(address,address,address,uint256[],uint256[])",
  topic0: TRANSFER_BATCH,
  inputs: [
    ...["operator", "from", "to"].map((name) => ({ name, type: "address", indexed: true })),
    ...["ids", "values"].map((name) => ({ name, type: "uint256[]" })),
  ],
});

function batch(log: RawLog): Transfer[] | undefined {
  const values = readBatch(log) as [string, string, string, string[], string[]] | undefined;
  if (values === undefined) return undefined;
  const [, from_addr, to_addr, ids, amounts] = values;
  // Two offsets, two lengths and the pairs.
  if (ids.length !== amounts.length || log.data.length !== word(4 + 2 * ids.length)) return undefined;
  return ids.map((token_id, i) => ({
    batch_index: i,
    standard: "erc1155",
    from_addr,
    to_addr,
    amount: amounts[i]!,
    token_id,
  }));
}

function wrapping({ topic0, topic1, topic2, data }: RawLog): Transfer[] | undefined {
  if (topic1 === null || topic2 !== null || data.length !== word(1)) return undefined;
  const holder = addressAt(topic1, 2);
  const [from, to] = topic0 === DEPOSIT ? [ZERO_ADDRESS, holder] : [holder, ZERO_ADDRESS];
  return one("erc20", from, to, decimalAt(data, 2), null);
}

/**
 * The token transfers in a log: none for any other event, and undefined when the log has a transfer's topic0 but not
 * exactly its shape. No ABI vouches for these logs, so even trailing data is a failure.
 */
export function transfersOf(log: RawLog, isWrapper: boolean): Transfer[] | undefined {
  const { topic0 } = log;
  if (topic0 === TRANSFER) return transfer(log);
  if (topic0 === TRANSFER_SINGLE) return single(log);
  if (topic0 === TRANSFER_BATCH) return batch(log);
  return isWrapper && (topic0 === DEPOSIT || topic0 === WITHDRAWAL) ? wrapping(log) : [];
}
