import { snakeCase } from "./columns.ts";
import { compileEvent } from "./decode.ts";
import { type AbiEvent, type RawLog, topicCount } from "./event.ts";
import { addressAt, decimalAt, WORD } from "./words.ts";

/** The standards that share `Transfer(address,address,uint256)`. */
export type Standard = "erc20" | "erc721";

/** What is known of a contract, which beats the shape of its logs. */
export interface Traits {
  isWrapper?: boolean;
  standard?: Standard;
}

export interface Transfer {
  /** Position within an ERC-1155 batch or an ERC-2309 range, otherwise 0. */
  batch_index: number;
  /** Null when the log does not say whether its number is an amount or an id. The number is then in `token_id`. */
  standard: Standard | "erc1155" | "erc6909" | null;
  from_addr: string;
  to_addr: string;
  amount: string | null;
  token_id: string | null;
}

const TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
const TRANSFER_SINGLE = "0xc3d58168c5ae7397731d063d5bbf3d657854427343f4c083240f7aacaa2d0f62";
const TRANSFER_BATCH = "0x4a39dc06d4c0dbc64b70af90fd698a233a518aa5d07e595d983b8c0526c8f7fb";
const MULTI_TOKEN_TRANSFER = "0x1b3d7edb2e9c0b0e7c525b20aaaef0f5940d2ed71663c7d39266ecafac728859";
const CONSECUTIVE_TRANSFER = "0xdeaa91b6123d068f5821d0fb0678463d1a8a6079fe8af5de3ce5e896dcf9133d";
const DEPOSIT = "0xe1fffcc4923d04b559f4d29a8bfc6cda04eb5b0d3c460751c2402c5c5cc9109c";
const WITHDRAWAL = "0x7fcf532c15f0a6db0bd6d0e038bea71d30d808c7d98cb3bf7268a95bf5081b65";

/** The topic0 of each event that is a transfer whoever emits it. */
export const TRANSFER_TOPICS: readonly string[] = [
  TRANSFER,
  TRANSFER_SINGLE,
  TRANSFER_BATCH,
  MULTI_TOKEN_TRANSFER,
  CONSECUTIVE_TRANSFER,
];
/** Transfers only for a wrapper such as WETH9: contracts that are not tokens use the same signatures. */
export const WRAPPER_TOPICS: readonly string[] = [DEPOSIT, WITHDRAWAL];

const ZERO_ADDRESS = `0x${"0".repeat(40)}`;
const CRYPTOKITTIES = "0x06012c8cf97bead5deae237070f9587f8e7a266d";
/** Where the protocol logs moves of the chain's own coin, which is no token: by EIP-7708, and on zkSync. */
export const COIN_LOGGERS: readonly string[] = [`0x${"f".repeat(39)}e`, `0x${"800a".padStart(40, "0")}`];
/** Anyone can claim a range of 2^255 ids. The common implementations allow 5,000. */
const MOST_CONSECUTIVE = { inLog: 10_000, inBlock: 100_000 };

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

/** `indexed` is no part of a signature, so each number of topics is a layout of its own. */
function transfer({ address, topic1, topic2, topic3, data }: RawLog, known?: Standard): Transfer[] | undefined {
  if (topic3 !== null) {
    if (data.length !== word(0)) return undefined;
    return moved(known ?? "erc721", addressAt(topic1!, 2), addressAt(topic2!, 2), decimalAt(topic3, 2));
  }
  if (topic2 !== null) {
    if (COIN_LOGGERS.includes(address)) return [];
    if (data.length !== word(1)) return undefined;
    return moved(known ?? "erc20", addressAt(topic1!, 2), addressAt(topic2, 2), decimalAt(data, 2));
  }
  if (topic1 !== null || data.length !== word(3)) return undefined;
  const standard = known ?? (address === CRYPTOKITTIES ? "erc721" : null);
  return moved(standard, addressAt(data, 2), addressAt(data, word(1)), decimalAt(data, word(2)));
}

const moved = (standard: Standard | null, from: string | undefined, to: string | undefined, number: string) =>
  standard === "erc20" ? one(standard, from, to, number, null) : one(standard, from, to, standard && "1", number);

function multiToken({ topic1, topic2, topic3, data }: RawLog): Transfer[] | undefined {
  if (topic3 === null || data.length !== word(2) || addressAt(data, 2) === undefined) return undefined;
  return one("erc6909", addressAt(topic1!, 2), addressAt(topic2!, 2), decimalAt(data, word(1)), decimalAt(topic3, 2));
}

function consecutive({ topic1, topic2, topic3, data }: RawLog, most: number): Transfer[] | undefined {
  if (topic3 === null || data.length !== word(1)) return undefined;
  const [first, count] = [BigInt(topic1!), BigInt(data) - BigInt(topic1!) + 1n];
  const [model] = one("erc721", addressAt(topic2!, 2), addressAt(topic3, 2), "1", null) ?? [];
  if (!model || count < 1 || count > most) return undefined;
  return Array.from({ length: Number(count) }, (_, at) => ({
    ...model,
    batch_index: at,
    token_id: `${first + BigInt(at)}`,
  }));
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
export function transfersOf(
  log: RawLog,
  traits?: Traits,
  mostConsecutive = MOST_CONSECUTIVE.inLog,
): Transfer[] | undefined {
  const { topic0 } = log;
  if (topic0 === TRANSFER) return transfer(log, traits?.standard);
  if (topic0 === TRANSFER_SINGLE) return single(log);
  if (topic0 === TRANSFER_BATCH) return batch(log);
  if (topic0 === MULTI_TOKEN_TRANSFER) return multiToken(log);
  if (topic0 === CONSECUTIVE_TRANSFER) return consecutive(log, mostConsecutive);
  return traits?.isWrapper && (topic0 === DEPOSIT || topic0 === WITHDRAWAL) ? wrapping(log) : [];
}

type PlacedLog = RawLog & { transaction_index: number; log_index: number };

/** Whether the log beside a Deposit or Withdrawal is a Transfer that tells of the same mint or burn. */
function isEcho(log: PlacedLog, wrap: Transfer, beside: PlacedLog | undefined): boolean {
  if (beside?.topic0 !== TRANSFER || beside.address !== log.address) return false;
  if (beside.transaction_index !== log.transaction_index || Math.abs(beside.log_index - log.log_index) !== 1)
    return false;
  const [told] = transfer(beside, "erc20") ?? [];
  const side = log.topic0 === DEPOSIT ? told?.from_addr : told?.to_addr;
  return told?.amount === wrap.amount && (side === ZERO_ADDRESS || side === log.address);
}

/** `transfersOf` each of a block's logs, by the rules that need its other logs too. */
export function transfersIn(
  logs: readonly PlacedLog[],
  traitsOf: (log: RawLog) => Traits | undefined,
): (Transfer[] | undefined)[] {
  let consecutiveLeft = MOST_CONSECUTIVE.inBlock;
  return logs.map((log, at) => {
    const found = transfersOf(log, traitsOf(log), Math.min(consecutiveLeft, MOST_CONSECUTIVE.inLog));
    if (log.topic0 === CONSECUTIVE_TRANSFER) consecutiveLeft -= found?.length ?? 0;
    const wrap = log.topic0 === DEPOSIT || log.topic0 === WITHDRAWAL ? found?.[0] : undefined;
    return wrap && (isEcho(log, wrap, logs[at - 1]) || isEcho(log, wrap, logs[at + 1])) ? [] : found;
  });
}

/** The standard that an ABI shows, if the shape of its own Transfer event would suggest another. */
export function surprisingStandard(events: readonly AbiEvent[], abiText: string): Standard | undefined {
  const [event, ...others] = events.filter(({ topic0 }) => topic0 === TRANSFER);
  if (!event || others.length > 0) return undefined;
  const has = (name: string): boolean => new RegExp(String.raw`"${name}\\?"|function\s+${name}\b`).test(abiText);
  const number = snakeCase(event.inputs[2]!.name);
  const byFunctions = has("ownerOf") ? "erc721" : has("allowance") || has("decimals") ? "erc20" : undefined;
  const byName = /(^|_)id$/.test(number) ? "erc721" : /^(value|amount|wad|tokens)$/.test(number) ? "erc20" : undefined;
  const byShape = { 3: "erc20", 4: "erc721" }[topicCount(event)];
  // A hybrid has the functions of both.
  const isMixed = has("ownerOf") && has("decimals") && has("allowance");
  const standard = isMixed ? (byName ?? byShape) : (byFunctions ?? byName);
  return standard === byShape ? undefined : (standard as Standard | undefined);
}
