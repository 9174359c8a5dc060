import type { Emitted } from "../chain/events.ts";
import type { BlockRef } from "../chain/node.ts";
import type { Message } from "./record-batch.ts";

export type Kind = "transaction" | "log" | "trace" | "block" | "safe";
export interface Key extends BlockRef {
  kind: Kind;
}

const KEY = /^(?:(block|safe)|(transaction|log|trace))\/(0|[1-9]\d{0,14})\/(0x[0-9a-f]{64})(\/\d{1,9})?$/;

export function parseKey(key: string): Key | undefined {
  const [, whole, row, number, hash, position] = KEY.exec(key) ?? [];
  return hash && Boolean(row) === Boolean(position)
    ? { kind: (whole ?? row) as Kind, number: Number(number), hash }
    : undefined;
}

/** A block's keys in the order of its records: its rows, then the record that marks it complete. */
export function keysOf({ number, hash, transactions, logs, traces }: Emitted): string[] {
  const keys: string[] = [];
  for (const [kind, count] of Object.entries({ transaction: transactions, log: logs, trace: traces })) {
    const start = `${kind}/${number}/${hash}/`;
    for (let position = 0; position < count; position++) keys.push(start + position);
  }
  keys.push(`block/${number}/${hash}`);
  return keys;
}

export const tombstonesOf = (block: Emitted): Message[] =>
  keysOf(block)
    .map((key) => ({ key, value: null }))
    .reverse();
