import { createRequire } from "node:module";
import type { Cluster, Kafka, Mechanism } from "kafkajs";
import { VarveError } from "../errors.ts";
import { scrub } from "../secrets.ts";
import { COMPRESSORS, type Compression } from "./compression.ts";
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

// kafkajs has only gzip. A codec that the program has registered itself stays.
const { Codecs: codecs } = source("protocol/message/compression");
for (const { id, compress, decompress } of Object.values(COMPRESSORS)) {
  const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);
  try {
    codecs[id]();
  } catch {
    codecs[id] = () => ({
      compress: ({ buffer }: { buffer: Buffer }) => compress(buffer).then(asBuffer),
      decompress: (bytes: Buffer) => decompress(bytes).then(asBuffer),
    });
  }
}

/** A whole record batch, which passes through kafkajs as one message. */
export class Batch {
  readonly value = null;
  readonly messages: readonly Message[];
  readonly firstSequence: number;
  readonly compression?: Compression;

  constructor(messages: readonly Message[], firstSequence: number, compression?: Compression) {
    this.compression = compression;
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
  async function encode(batch: Batch): Promise<unknown> {
    const bytes = await encodeBatch(batch.messages, { ...call, firstSequence: batch.firstSequence }, batch.compression);
    const Encoder = source("protocol/encoder");
    const request = new Encoder(bytes.length + 1024)
      .writeString(call.transactionalId)
      .writeInt16(call.acks)
      .writeInt32(call.timeout);
    // One topic, one partition, number 0.
    return request.writeInt32(1).writeString(topic).writeInt32(1).writeInt32(0).writeBytes(bytes);
  }
  return { ...stock, request: { ...stock.request, encode: () => encode(own) } };
};

/** kafkajs's own OAUTHBEARER ignores the broker's answer, so a refused token would look like a lost connection. */
export function oauthBearer(tokenOf: () => string | Promise<string>, extensions?: Record<string, string>): Mechanism {
  const response = {
    decode: async (bytes: Buffer) => bytes.subarray(4),
    parse: async (answer: Buffer) => String(answer),
  };
  return {
    mechanism: "OAUTHBEARER",
    authenticationProvider: ({ saslAuthenticate }) => ({
      async authenticate() {
        const request = await source("protocol/sasl/oauthBearer").request({}, { value: await tokenOf(), extensions });
        const refusal = await saslAuthenticate({ request, response });
        if (!refusal) return;
        const advice = "Check the token's audience, scope and expiry, and the KAFKA_SASL settings.";
        throw new VarveError(`Kafka refuses the OAUTHBEARER token: ${scrub(refusal).slice(0, 200)}. ${advice}`);
      },
    }),
  };
}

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

/** Keeps a word with the broker, as a group's commit of no offset, which no tool shows as a lag. */
export async function writeNote(cluster: Cluster, groupId: string, topic: string, metadata: string): Promise<void> {
  const topics = [{ topic, partitions: [{ partition: 0, offset: "-1", metadata }] }];
  const commit = { groupId, groupGenerationId: -1, memberId: "", retentionTime: -1, topics };
  await (await cluster.findGroupCoordinator({ groupId })).offsetCommit(commit);
}

export async function readNote(cluster: Cluster, groupId: string, topic: string): Promise<string | undefined> {
  const topics = [{ topic, partitions: [{ partition: 0 }] }] as never;
  const { responses } = await (await cluster.findGroupCoordinator({ groupId })).offsetFetch({ groupId, topics });
  return (responses[0]?.partitions[0] as { metadata?: string } | undefined)?.metadata || undefined;
}
