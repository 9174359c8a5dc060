import type { Cluster, Kafka } from "kafkajs";
import { explained } from "./failures.ts";
import { createCluster, type Fetched, fetchPartition, readNote, writeNote } from "./internals.ts";
import { Producer, type Writing } from "./producer.ts";
import type { Message } from "./record-batch.ts";

export interface TopicRecord extends Message {
  offset: number;
  /** When it was written, in milliseconds. */
  time: string;
}

export interface Reading {
  from: number;
  /** Excluded. Without it, the reading follows the topic until `signal` aborts. */
  to?: number;
  signal?: AbortSignal;
  fetchBytes?: number;
}

const FETCH_BYTES = 2 ** 20;
const LONG_POLL_MS = 500;

/** Leaves out transaction markers and what was aborted. */
function committed({ messages, abortedTransactions }: Fetched, from: number, to: number): TopicRecord[] {
  const starts = (abortedTransactions ?? []).toSorted((a, b) => Number(b.firstOffset) - Number(a.firstOffset));
  const aborted = new Set<string>();
  const records: TopicRecord[] = [];
  for (const { offset: text, timestamp, key, value, isControlRecord, batchContext } of messages) {
    const offset = Number(text);
    while (starts.length > 0 && Number(starts.at(-1)!.firstOffset) <= offset) aborted.add(starts.pop()!.producerId);
    if (isControlRecord) aborted.delete(batchContext.producerId);
    else if (offset >= from && offset < to && !(batchContext.inTransaction && aborted.has(batchContext.producerId))) {
      records.push({ offset, time: timestamp, key: key?.toString("latin1") ?? "", value });
    }
  }
  return records;
}

/** A topic of one partition, read as `read_committed`. */
export class Topic {
  readonly name: string;
  readonly writing: Writing;
  /** As the latest fetch saw it. */
  end?: number;
  readonly #kafka: Kafka;
  #cluster?: Promise<Cluster>;

  constructor(kafka: Kafka, name: string, writing: Writing) {
    this.writing = writing;
    this.#kafka = kafka;
    this.name = name;
  }

  /** After a failure the connections are dropped, so that the next use finds the partition's leader anew. */
  async #use<Value>(work: (cluster: Cluster) => Promise<Value>): Promise<Value> {
    const connect = (cluster: Cluster): Promise<Cluster> => cluster.connect().then(() => cluster);
    this.#cluster ??= connect(createCluster(this.#kafka));
    try {
      return await explained(this.#cluster.then(work), this.name);
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** `high` is the offset after the last record whose transaction has ended. */
  async offsets(): Promise<{ low: number; high: number }> {
    const offsetAt = (fromBeginning: boolean): Promise<number> =>
      this.#use(async (cluster) => {
        await cluster.addTargetTopic(this.name);
        const [found] = await cluster.fetchTopicsOffset([
          { topic: this.name, partitions: [{ partition: 0 }], fromBeginning },
        ]);
        return Number(found!.partitions[0]!.offset);
      });
    return { low: await offsetAt(true), high: await offsetAt(false) };
  }

  /** The records of each fetch. An empty list says that the reading has caught up. */
  async *read({
    from,
    to = Number.POSITIVE_INFINITY,
    signal,
    fetchBytes = FETCH_BYTES,
  }: Reading): AsyncGenerator<TopicRecord[]> {
    for (let offset = from; offset < to; ) {
      signal?.throwIfAborted();
      const fetched = await this.#use((cluster) =>
        fetchPartition(cluster, this.name, offset, fetchBytes, LONG_POLL_MS),
      );
      this.end = Number(fetched.lastStableOffset);
      const records = committed(fetched, offset, to);
      offset = Math.max(offset, Number(fetched.messages.at(-1)?.offset ?? -1) + 1);
      if (records.length > 0) yield records;
      if (offset >= this.end) yield [];
    }
  }

  #idOf(role: string): string {
    return this.name.replace(/\w+$/, role);
  }

  /** Says who has a role. Fencing alone cannot: any new producer fences the one before, also that of a deposed process. */
  claim(role: string, holder: string): Promise<void> {
    return this.#use((cluster) => writeNote(cluster, this.#idOf(role), this.name, holder));
  }

  /** Nobody, once the claim has aged out or the topic was deleted. */
  holderOf(role: string): Promise<string | undefined> {
    return this.#use((cluster) => readNote(cluster, this.#idOf(role), this.name));
  }

  /** Fences whoever has had this role on this topic. */
  async produce(role: string): Promise<Producer> {
    const { high } = await this.offsets();
    return new Producer(this.#kafka, this.name, this.#idOf(role), high, this.writing).fence();
  }

  async close(): Promise<void> {
    const cluster = this.#cluster;
    this.#cluster = undefined;
    await cluster?.then((open) => open.disconnect()).catch(() => {});
  }
}
