import { createRequire } from "node:module";
import type { Cluster, Kafka } from "kafkajs";
import { encodeBatch, type Message } from "./record-batch.ts";

// All that varve knows of kafkajs beyond its public API. The library is no longer maintained, and is pinned.
const require = createRequire(import.meta.url);
const source = (path: string) => require(`kafkajs/src/${path}`);

// With nothing queued, kafkajs still checks its queue on a timer of negative length, for ever.
const queue = source("network/requestQueue").prototype;
const scheduleCheck = queue.scheduleCheckPendingRequests;
queue.scheduleCheckPendingRequests = function (this: { pending: unknown[] }): void {
  if (this.pending.length > 0) scheduleCheck.call(this);
};

// kafkajs tries each broker for a coordinator and drops their errors, so a missing right would look like an outage.
const pool = source("cluster/brokerPool").prototype;
const withBroker = pool.withBroker;
pool.withBroker = async function (work: (broker: unknown) => Promise<unknown>): Promise<unknown> {
  let denial: unknown;
  const found = await withBroker.call(this, (broker: unknown) =>
    work(broker).catch((error) => {
      if (/AUTHORIZATION_FAILED/.test(error.type ?? error.cause?.type)) denial = error;
      throw error;
    }),
  );
  if (!found && denial) throw denial;
  return found;
};

/** A whole record batch, which passes through kafkajs as one message. */
export class Batch {
  readonly value = null;
  readonly messages: readonly Message[];
  readonly firstSequence: number;

  constructor(messages: readonly Message[], firstSequence: number) {
    this.messages = messages;
    this.firstSequence = firstSequence;
  }
}

interface Produce {
  acks: number;
  timeout: number;
  transactionalId?: string;
  producerId: string;
  producerEpoch: number;
  topicData: { topic: string; partitions: { messages: unknown[] }[] }[];
}

// kafkajs groups records in quadratic time and allocates for each of their fields, which would be most of the
// follower's time. Other producers in the process are left alone.
const { Produce: produce } = source("protocol/requests").requests;
const stockProtocol = produce.protocol;
produce.protocol = (version: unknown) => (call: Produce) => {
  const stock = stockProtocol(version)(call);
  const own = call.topicData[0]?.partitions[0]?.messages[0];
  if (!(own instanceof Batch)) return stock;
  const { topic } = call.topicData[0]!;
  const batch = encodeBatch(own.messages, { ...call, firstSequence: own.firstSequence });
  const Encoder = source("protocol/encoder");
  const request = new Encoder(batch.length + 1024)
    .writeString(call.transactionalId)
    .writeInt16(call.acks)
    .writeInt32(call.timeout);
  // One topic, one partition, number 0.
  request.writeInt32(1).writeString(topic).writeInt32(1).writeInt32(0).writeBytes(batch);
  return { ...stock, request: { ...stock.request, encode: async () => request } };
};

const READ_COMMITTED = 1;

/** Plain fetches from any offset, with no group to join: kafkajs's consumer can only push, and cannot go back. */
export function createCluster(kafka: Kafka): Cluster {
  const symbol = Object.getOwnPropertySymbols(kafka).find(({ description }) => description?.endsWith("createCluster"))!;
  const create = (kafka as unknown as Record<symbol, (options: object) => Cluster>)[symbol]!;
  return create({ metadataMaxAge: 300_000, allowAutoTopicCreation: false, isolationLevel: READ_COMMITTED });
}

export interface Fetched {
  lastStableOffset: string;
  abortedTransactions: { producerId: string; firstOffset: string }[];
  messages: {
    offset: string;
    timestamp: string;
    key: Buffer | null;
    value: Buffer | null;
    isControlRecord: boolean;
    batchContext: { producerId: string; inTransaction: boolean };
  }[];
}

export async function fetchPartition(
  cluster: Cluster,
  topic: string,
  offset: number,
  maxBytes: number,
  maxWaitTime: number,
): Promise<Fetched> {
  await cluster.addTargetTopic(topic);
  const broker = await cluster.findBroker({ nodeId: String(cluster.findTopicPartitionMetadata(topic)[0]?.leader) });
  const partitions = [{ partition: 0, fetchOffset: String(offset), maxBytes }];
  const { responses } = await broker.fetch({
    isolationLevel: READ_COMMITTED,
    maxWaitTime,
    maxBytes,
    topics: [{ topic, partitions }],
  });
  return responses[0].partitions[0];
}
