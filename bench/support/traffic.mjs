// What the blocks of a plain lake hold.
import { hash } from "node:crypto";

export const TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";

/** The same scattered address for the same words. */
export const addressOf = (...words) => `0x${hash("sha1", words.join())}`;
export const wordOf = (hexOrNumber) => `0x${hexOrNumber.toString(16).replace("0x", "").padStart(64, "0")}`;
export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const anyOf = (count) => Math.floor(Math.random() * count);

/** Blocks of `transactions` × `transfers` ERC-20 transfers among `users`. A few of the tokens have most of them. */
export function tokenTraffic({ transactions, transfers, users, tokens }) {
  const addresses = times(tokens, (at) => addressOf("token", at));
  const anyone = () => addressOf("user", anyOf(users));
  const transfer = () => ({
    address: addresses[Math.floor(tokens ** Math.random()) - 1],
    topics: [TRANSFER, wordOf(anyone()), wordOf(anyone())],
    data: wordOf(BigInt(anyOf(2 ** 50)) * 1_000_003n),
  });
  return () => times(transactions, () => ({ from: anyone(), to: anyone(), logs: times(transfers, transfer) }));
}
