import type { Kafka, Producer as KafkaProducer } from "kafkajs";
import { OutageError, VarveError } from "../errors.ts";
import { handled } from "../waiting.ts";
import type { Compression } from "./compression.ts";
import { causesOf, explained } from "./failures.ts";
import { Batch } from "./internals.ts";
import type { Message } from "./record-batch.ts";

const TRANSACTION_BYTES = 8 * 2 ** 20;
/** One send is one batch, and stays under a broker's default limit. */
const SEND_BYTES = 900_000;
/** A batch's header, and what a codec may add to bytes that do not compress. */
const HEADROOM = 0.9;
const FENCE_CHECK_MS = 3000;

export interface Writing {
  compression?: Compression;
  /** The topic's `max.message.bytes`, where this user may read it. */
  maxBytes?: number;
}

const sizeOf = ({ key, value }: Message): number => key.length + (value?.length ?? 0) + 16;

function* sendsOf(messages: readonly Message[], mostBytes: number): Generator<Message[]> {
  let part: Message[] = [];
  let bytes = 0;
  for (const message of messages) {
    if (part.length > 0 && bytes + sizeOf(message) > mostBytes) {
      yield part;
      [part, bytes] = [[], 0];
    }
    part.push(message);
    bytes += sizeOf(message);
  }
  if (part.length > 0) yield part;
}

/**
 * The one writer of a topic. What is appended together is committed together, at once when the topic is quiet and with
 * its neighbours when it is busy. After a failure the outcome is unknown: make another, and read the topic again.
 */
export class Producer {
  readonly #producer: KafkaProducer;
  readonly #topic: string;
  readonly #id: string;
  readonly #writing: Writing;
  #queued: Message[] = [];
  #queuedBytes = 0;
  #afterCommit?: () => void;
  #committing?: Promise<void>;
  #usedAt = Date.now();
  /** The topic is known to reach this offset. */
  #end: number;
  /** The number of the next record, by which a broker tells a send that is repeated from a new one. */
  #sequence = 0;

  constructor(kafka: Kafka, topic: string, transactionalId: string, end: number, writing: Writing) {
    this.#end = end;
    this.#writing = writing;
    this.#id = transactionalId;
    this.#topic = topic;
    const retry = { retries: 10, initialRetryTime: 5, maxRetryTime: 1000 };
    this.#producer = kafka.producer({
      transactionalId,
      idempotent: true,
      maxInFlightRequests: 1,
      allowAutoTopicCreation: false,
      createPartitioner: () => () => 0,
      retry,
    });
  }

  /** kafkajs fences an earlier producer only at the first transaction. */
  async fence(): Promise<this> {
    try {
      await explained(this.#producer.connect(), this.#topic);
      await explained(
        this.#producer.transaction().then((transaction) => transaction.abort()),
        this.#topic,
      );
      return this;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  #tooLarge(part: readonly Message[]): VarveError {
    const bytes = part.reduce((sum, message) => sum + sizeOf(message), 0);
    const what = part.length > 1 ? "A batch" : `The row ${part[0]!.key}`;
    const limit = this.#writing.maxBytes ? `limit of ${this.#writing.maxBytes}` : "limit";
    return new VarveError(
      `${what} has ${bytes} bytes, which is over the ${limit} of ${this.#topic}. Raise the topic's max.message.bytes, or set KAFKA_COMPRESSION=zstd, since the limit counts compressed bytes.`,
    );
  }

  async #commit(): Promise<void> {
    const [messages, afterCommit] = [this.#queued, this.#afterCommit];
    [this.#queued, this.#queuedBytes] = [[], 0];
    const transaction = await this.#producer.transaction();
    const { compression, maxBytes = Number.POSITIVE_INFINITY } = this.#writing;
    for (const part of sendsOf(messages, Math.min(SEND_BYTES, HEADROOM * maxBytes))) {
      const batch = new Batch(part, this.#sequence, compression);
      const [sent] = await transaction.send({ topic: this.#topic, messages: [batch] }).catch(async (error) => {
        if (!causesOf(error).some(({ type }) => type?.endsWith("_TOO_LARGE"))) throw error;
        await transaction.abort().catch(() => {});
        throw this.#tooLarge(part);
      });
      const offset = Number(sent!.baseOffset);
      this.#sequence = (this.#sequence + part.length) % 2 ** 31;
      // A broker lets a producer carry on in a new topic of the same name, where what it wrote before is missing.
      if (offset < this.#end) throw new OutageError("kafka", `${this.#topic} was deleted and made again.`);
      this.#end = offset + part.length;
    }
    await transaction.commit();
    this.#usedAt = Date.now();
    this.#committing = undefined;
    afterCommit?.();
    this.#begin();
  }

  #begin(): void {
    if (this.#queued.length > 0) this.#committing ??= handled(explained(this.#commit(), this.#topic));
  }

  /** Waits while too much is queued, so that a slow broker slows the source. */
  async append(messages: readonly Message[], afterCommit?: () => void): Promise<void> {
    for (const message of messages) {
      this.#queued.push(message);
      this.#queuedBytes += sizeOf(message);
    }
    this.#afterCommit = afterCommit;
    this.#begin();
    if (this.#queuedBytes >= TRANSACTION_BYTES || Date.now() - this.#usedAt > 2 * FENCE_CHECK_MS)
      await this.#committing;
  }

  async flush(): Promise<void> {
    while (this.#committing) await this.#committing;
  }

  /** For an idle producer, which would not otherwise learn that it has been fenced. It writes nothing to the topic. */
  async checkFence(): Promise<void> {
    await this.flush();
    if (Date.now() - this.#usedAt < FENCE_CHECK_MS) return;
    const probe = async (): Promise<void> => {
      const transaction = await this.#producer.transaction();
      await transaction.sendOffsets({ consumerGroupId: this.#id, topics: [] });
      await transaction.abort();
    };
    await explained(probe(), this.#topic);
    this.#usedAt = Date.now();
  }

  /** A transaction left open would hold every reader back until it timed out. */
  async close(): Promise<void> {
    await this.flush().catch(() => {});
    await this.#producer.disconnect().catch(() => {});
  }
}
