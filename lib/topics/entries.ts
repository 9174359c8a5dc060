import type { Block, BlockRow } from "../../schemas/raw.ts";
import { emittedOf } from "../chain/events.ts";
import type { BlockRef } from "../chain/node.ts";
import { VarveError } from "../errors.ts";
import type { Codec } from "./codec.ts";
import { type Key, keysOf, parseKey } from "./keys.ts";
import type { Reading, Topic, TopicRecord } from "./topic.ts";

export interface BlockEntry {
  kind: "block";
  header: BlockRow;
  /** Its rows, then its own record. */
  records: TopicRecord[];
  offset: number;
}

/** What a run of records says. `next` is the offset after it. */
export type Entry = (BlockEntry | { kind: "retract"; block: BlockRef } | { kind: "safe"; block: BlockRef }) & {
  next: number;
  time: string;
};

function foreign(topic: Topic, { offset }: TopicRecord): never {
  throw new VarveError(
    `The record at offset ${offset} of ${topic.name} is not one that varve wrote there, or the registry has lost its schema. ` +
      "Stop whatever else writes to the topic; then make the topics anew with varve rewind --to-block at the lake's last block.",
  );
}

const keyOf = (topic: Topic, record: TopicRecord): Key => parseKey(record.key) ?? foreign(topic, record);

const isRowKey = (key: string): boolean => key[0] === "l" || key[0] === "t";

/**
 * Whole blocks, retractions and safe records; `undefined` when the reading has caught up. It may begin inside a block,
 * which is then passed over. Anything else that is out of place stops it.
 */
export async function* readEntries(topic: Topic, codec: Codec, reading: Reading): AsyncGenerator<Entry | undefined> {
  let rows: TopicRecord[] = [];
  let isFirst = true;
  for await (const records of topic.read(reading)) {
    // A transaction holds whole blocks, so rows that nothing follows are not a block's.
    if (records.length === 0 && rows.length > 0) foreign(topic, rows[0]!);
    if (records.length === 0) yield undefined;
    for (const record of records) {
      const schema = codec.unknownSchema(record.value);
      if (schema !== undefined && record.value![0] === 0) await codec.learn(schema);
      if (record.value && isRowKey(record.key)) {
        rows.push(record);
        continue;
      }
      const { kind, ...block } = keyOf(topic, record);
      const place = { next: record.offset + 1, time: record.time };
      if (kind === "block" && record.value) {
        const header = codec.decode(record.value)?.block ?? foreign(topic, record);
        const keys = keysOf(emittedOf(header));
        const all = [...rows, record];
        const skipped = keys.length - all.length;
        const stray =
          all.findLast(({ key }, at) => key !== keys[at + skipped]) ?? (skipped > 0 && !isFirst ? record : undefined);
        if (stray) foreign(topic, stray);
        rows = [];
        if (skipped === 0) yield { kind, header, records: all, offset: all[0]!.offset, ...place };
      } else if (rows.length > 0) foreign(topic, rows[0]!);
      else if (kind === "block") yield { kind: "retract", block, ...place };
      else if (kind === "safe") {
        if (codec.decode(record.value)?.safe?.block_hash !== block.hash) foreign(topic, record);
        yield { kind, block, ...place };
      }
      isFirst = false;
    }
  }
}

export function blockOf(topic: Topic, codec: Codec, { header, records }: BlockEntry): Block {
  let at = 0;
  const take = <Kind extends "transaction" | "log" | "trace">(kind: Kind, count: number) => {
    at += count;
    return records.slice(at - count, at).map((record) => {
      const row = codec.decode(record.value)?.[kind];
      return row?.block_hash === header.block_hash ? row : foreign(topic, record);
    });
  };
  return {
    header,
    transactions: take("transaction", header.transaction_count),
    logs: take("log", header.log_count),
    traces: take("trace", header.trace_count ?? 0),
  };
}
