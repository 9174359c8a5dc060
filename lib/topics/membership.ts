import { EventEmitter, once } from "node:events";
import kafkajs, { type Consumer, type Kafka, type PartitionAssigner } from "kafkajs";
import { OutageError } from "../errors.ts";
import { log } from "../log.ts";
import { sleep } from "../waiting.ts";
import { explain } from "./failures.ts";

const { MemberMetadata, MemberAssignment } = kafkajs.AssignerProtocol;
/** A killed member keeps its chains this long. It is the least that brokers allow by default. */
const SESSION_MS = 6000;
const COMMIT_MS = 1000;

export interface Committed {
  offset: number;
  metadata: string | null;
}

/** The time in which a topic is this member's. */
export interface Tenure {
  /** Aborts when the topic goes to another member. */
  signal: AbortSignal;
  committed(): Promise<Committed | undefined>;
  /** Offsets are hints, so this does not wait and cannot fail. */
  commit(offset: number, metadata?: string): void;
}

/**
 * Spreads topics over the members that asked for them, and among equals leaves each with the one that holds it.
 * kafkajs's own assigner supposes that all ask for the same.
 */
const byTopic = (held: ReadonlyMap<string, unknown>): ReturnType<PartitionAssigner> => ({
  name: "varve",
  version: 0,
  protocol: ({ topics }) => ({
    name: "varve",
    metadata: MemberMetadata.encode({ version: 0, topics, userData: Buffer.from([...held.keys()].join()) }),
  }),
  async assign({ members }) {
    const shares = members
      .map(({ memberId, memberMetadata }) => {
        const { topics: wanted, userData } = MemberMetadata.decode(memberMetadata)!;
        return { memberId, wanted, had: String(userData).split(","), topics: [] as string[] };
      })
      .sort((a, b) => (a.memberId < b.memberId ? -1 : 1));
    for (const topic of [...new Set(shares.flatMap(({ wanted }) => wanted))].sort()) {
      const [taker] = shares
        .filter(({ wanted }) => wanted.includes(topic))
        .sort(
          (a, b) => a.topics.length - b.topics.length || Number(b.had.includes(topic)) - Number(a.had.includes(topic)),
        );
      taker!.topics.push(topic);
    }
    return shares.map(({ memberId, topics }) => {
      const assignment = Object.fromEntries(topics.map((topic) => [topic, [0]]));
      return {
        memberId,
        memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData: Buffer.alloc(0) }),
      };
    });
  },
});

/**
 * A place in a consumer group, which only shares out topics and keeps offsets. Its consumer stays paused and records
 * are fetched beside it, so that no work is ever long enough to miss a heartbeat.
 */
export class Membership {
  /** Whether the group has given this member its share, which may be nothing. */
  isJoined = false;
  readonly #group: string;
  readonly #consumer: Consumer;
  readonly #committedOf: (topic: string) => Promise<Committed | undefined>;
  readonly #held = new Map<string, AbortController>();
  readonly #uncommitted = new Map<string, Committed>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #timer = setInterval(() => this.#commitAll(), COMMIT_MS).unref();
  readonly #wanted: readonly string[];
  #joining?: Promise<void>;
  #failure?: Error;

  constructor(
    kafka: Kafka,
    group: string,
    topics: readonly string[],
    committedOf: (topic: string) => Promise<Committed | undefined>,
  ) {
    this.#group = group;
    this.#wanted = topics;
    this.#committedOf = committedOf;
    const consumer = kafka.consumer({
      groupId: group,
      partitionAssigners: [() => byTopic(this.#held)],
      sessionTimeout: SESSION_MS,
      rebalanceTimeout: 2 * SESSION_MS,
      heartbeatInterval: 900,
      maxWaitTimeInMs: 500,
      allowAutoTopicCreation: false,
      retry: { retries: 8, initialRetryTime: 50, maxRetryTime: 1000, restartOnFailure: async () => false },
    });
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      this.isJoined = true;
      consumer.pause(this.#wanted.map((topic) => ({ topic })));
      this.#hold(Object.keys(payload.memberAssignment).filter((topic) => payload.memberAssignment[topic]!.length > 0));
    });
    consumer.on(consumer.events.CRASH, ({ payload }) => this.#fail(payload.error));
    this.#consumer = consumer;
  }

  #hold(topics: readonly string[]): void {
    for (const [topic, controller] of this.#held) {
      if (topics.includes(topic)) continue;
      this.#held.delete(topic);
      this.#uncommitted.delete(topic);
      controller.abort(new OutageError("kafka", `${topic} is no longer this member's in group ${this.#group}.`));
    }
    for (const topic of topics) if (!this.#held.has(topic)) this.#held.set(topic, new AbortController());
    this.#changes.emit("change");
  }

  #fail(error: unknown): void {
    this.#failure = explain(error, `group ${this.#group}`);
    this.#joining = undefined;
    this.isJoined = false;
    this.#hold([]);
  }

  async #join(): Promise<void> {
    this.#failure = undefined;
    await this.#consumer.connect();
    await this.#consumer.subscribe({ topics: [...this.#wanted] });
    await this.#consumer.run({ autoCommit: false, eachBatchAutoResolve: false, eachBatch: async () => {} });
  }

  async #commitAll(): Promise<void> {
    const offsets = [...this.#uncommitted].map(([topic, { offset, metadata }]) => ({
      topic,
      partition: 0,
      offset: String(offset),
      metadata,
    }));
    this.#uncommitted.clear();
    if (offsets.length > 0)
      await this.#consumer.commitOffsets(offsets).catch((error) => log.debug(explain(error, this.#group).message));
  }

  holds(topic: string): boolean {
    return this.#held.has(topic);
  }

  /** Resolves when the topic is this member's, or with nothing after `waitMs`. */
  async tenure(topic: string, signal: AbortSignal, waitMs: number): Promise<Tenure | undefined> {
    this.#joining ??= this.#join().catch((error) => this.#fail(error));
    if (!this.#held.has(topic)) {
      const waiting = new AbortController();
      const change = once(this.#changes, "change", { signal: waiting.signal });
      const timeout = sleep(waitMs, waiting.signal);
      const stop = once(signal, "abort", { signal: waiting.signal });
      await Promise.race([change, timeout, stop]).finally(() => waiting.abort());
    }
    signal.throwIfAborted();
    if (this.#failure) throw this.#failure;
    const held = this.#held.get(topic);
    return (
      held && {
        signal: AbortSignal.any([held.signal, signal]),
        committed: () => this.#committedOf(topic),
        commit: (offset, metadata) => {
          if (!held.signal.aborted) this.#uncommitted.set(topic, { offset, metadata: metadata ?? null });
        },
      }
    );
  }

  async leave(): Promise<void> {
    clearInterval(this.#timer);
    await this.#commitAll();
    this.#hold([]);
    await this.#consumer.disconnect().catch(() => {});
  }
}
