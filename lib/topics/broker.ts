import kafkajs, { type Admin, type Kafka, type SASLOptions } from "kafkajs";
import { OutageError, UsageError, VarveError } from "../errors.ts";
import { isDue, log } from "../log.ts";
import { keepSecret } from "../secrets.ts";
import { sleep } from "../waiting.ts";
import { ChainTopics } from "./chain-topics.ts";
import { Codec } from "./codec.ts";
import type { Compression } from "./compression.ts";
import { createTopic, type TopicOptions } from "./creation.ts";
import { explain, explained } from "./failures.ts";
import { oauthBearer } from "./internals.ts";
import { type Committed, Membership } from "./membership.ts";
import type { Writing } from "./producer.ts";
import { Topic } from "./topic.ts";

export interface KafkaOptions extends TopicOptions {
  /** `host:port`, or several with commas between them. */
  brokers: string;
  /** The schema registry's URL, with a user and password if it needs them. */
  registry: string;
  /** Starts every topic, group and transactional id. `varve` by default. */
  prefix?: string;
  /** `ca`, `cert` and `key` are PEM text. */
  ssl?: boolean | { ca?: string; cert?: string; key?: string };
  /** `token` is asked for each new connection. */
  sasl?:
    | { mechanism: "plain" | "scram-sha-256" | "scram-sha-512"; username: string; password: string }
    | { mechanism: "oauthbearer"; token(): string | Promise<string>; extensions?: Record<string, string> };
  /** For what varve writes. Every codec is read. */
  compression?: Compression;
}

export const STAGE_GROUPS = ["gate", "sink", "projector"];

/** A Kafka cluster with its schema registry. */
export class Broker {
  readonly prefix: string;
  readonly codec: Codec;
  readonly #options: KafkaOptions;
  readonly #kafka: Kafka;
  readonly #writings = new Map<string, Writing>();
  readonly #opened: Topic[] = [];

  constructor(options: KafkaOptions) {
    const brokers = options.brokers.split(",").map((broker) => broker.trim());
    const { sasl } = options;
    keepSecret(sasl && "password" in sasl ? sasl.password : undefined);
    this.#options = options;
    this.prefix = options.prefix ?? "varve";
    if (!brokers.every((broker) => /^[\w.-]+:\d{1,5}$/.test(broker))) {
      throw new UsageError(
        "--kafka (KAFKA_BROKERS) takes host:port, or several with commas. Credentials go in KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.",
      );
    }
    if (!/^[\w.-]{1,200}$/.test(this.prefix))
      throw new UsageError("--prefix may hold only letters, digits, dots, dashes and underscores.");
    this.codec = new Codec(options.registry);
    this.#kafka = new kafkajs.Kafka({
      clientId: this.prefix,
      brokers,
      ssl: options.ssl,
      sasl:
        sasl?.mechanism === "oauthbearer" ? oauthBearer(() => sasl.token(), sasl.extensions) : (sasl as SASLOptions),
      connectionTimeout: 3000,
      requestTimeout: 30_000,
      // Its failures reach the caller, which says what they mean.
      logLevel: kafkajs.logLevel.NOTHING,
      retry: { retries: 10, initialRetryTime: 5, maxRetryTime: 500, factor: 0.2, multiplier: 2 },
    });
  }

  async #admin<Value>(subject: string, work: (admin: Admin) => Promise<Value>): Promise<Value> {
    const admin = this.#kafka.admin({ retry: { retries: 3, initialRetryTime: 50, maxRetryTime: 500 } });
    try {
      return await explained(
        admin.connect().then(() => work(admin)),
        subject,
      );
    } catch (error) {
      if (error instanceof OutageError)
        error.message += ` Check --kafka or KAFKA_BROKERS (${this.#options.brokers}), and whether it needs TLS or SASL.`;
      throw error;
    } finally {
      await admin.disconnect().catch(() => {});
    }
  }

  #writingOf(topic: string): Writing {
    if (!this.#writings.has(topic)) this.#writings.set(topic, { compression: this.#options.compression });
    return this.#writings.get(topic)!;
  }

  /** Each call gives readers with connections of their own, since a long poll holds one. */
  topicsOf(chainId: number): ChainTopics {
    const [head, final] = ["head", "final"].map((kind) => {
      const name = `${this.prefix}.${chainId}.${kind}`;
      return new Topic(this.#kafka, name, this.#writingOf(name));
    });
    this.#opened.push(head!, final!);
    return new ChainTopics(head!, final!, this.codec);
  }

  /** The chains that have topics under the prefix. */
  async chainIds(): Promise<number[]> {
    const topics = await this.#admin("its topics", (admin) => admin.listTopics());
    return topics
      .filter((topic) => topic.startsWith(this.prefix))
      .flatMap((topic) => /^\.(\d+)\.head$/.exec(topic.slice(this.prefix.length))?.[1] ?? [])
      .map(Number);
  }

  /** A consumer may start before the follower has made its topic. */
  async waitFor(topic: Topic, signal: AbortSignal): Promise<void> {
    while (!(await this.has(topic))) {
      if (isDue(topic.name, 60_000))
        log.warn(
          `Waiting for ${topic.name}, which does not exist yet. Is the follower running, with this prefix and chain?`,
        );
      await sleep(500, signal);
    }
  }

  async has(topic: Topic): Promise<boolean> {
    return (await this.#admin(topic.name, (admin) => admin.listTopics())).includes(topic.name);
  }

  /** Makes the topics that an operator has not made, and refuses those that could not keep the order. */
  async ensure({ head, final }: ChainTopics): Promise<void> {
    for (const { name: topic, writing } of [head, final]) {
      await this.#admin(topic, async (admin) => {
        if (!(await admin.listTopics()).includes(topic)) await createTopic(admin, topic, this.#options);
        const partitions = await this.#partitionsOf(admin, topic);
        if (partitions !== 1)
          throw new VarveError(
            `${topic} has ${partitions} partitions, and order needs exactly one. Make it anew, or use another --prefix.`,
          );
        if (/compact/.test((await this.#setting(admin, topic, "cleanup.policy")) ?? "")) {
          throw new VarveError(
            `${topic} is compacted, which would drop its tombstones. Set its cleanup.policy to delete.`,
          );
        }
        writing.maxBytes = Number(await this.#setting(admin, topic, "max.message.bytes")) || undefined;
      });
    }
  }

  /** A topic that was just made takes a moment to show. */
  async #partitionsOf(admin: Admin, topic: string, attemptsLeft = 30): Promise<number> {
    try {
      return (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]!.partitions.length;
    } catch (error) {
      if (attemptsLeft === 0 || !(explain(error, topic) instanceof OutageError)) throw error;
      await sleep(100);
      return this.#partitionsOf(admin, topic, attemptsLeft - 1);
    }
  }

  /** `undefined` where this user may not read a topic's settings. */
  async #setting(admin: Admin, topic: string, name: string): Promise<string | undefined> {
    const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: topic, configNames: [name] }];
    const described = await admin.describeConfigs({ includeSynonyms: false, resources }).catch(() => undefined);
    return described?.resources[0]?.configEntries[0]?.configValue;
  }

  async retentionMs({ name }: Topic): Promise<number> {
    return Number(await this.#admin(name, (admin) => this.#setting(admin, name, "retention.ms")));
  }

  async committed(group: string, topic: string): Promise<Committed | undefined> {
    const [found] = await this.#admin(`group ${group}`, (admin) =>
      admin.fetchOffsets({ groupId: group, topics: [topic] }),
    );
    const { offset, metadata } = found!.partitions[0]!;
    return Number(offset) < 0 ? undefined : { offset: Number(offset), metadata };
  }

  /** The groups among these in which a member has asked for one of the topics. */
  async activeGroups(groups: string[], topics: string[]): Promise<string[]> {
    const described = await this.#admin("groups", (admin) => admin.describeGroups(groups));
    const reads = (metadata: Buffer): boolean =>
      kafkajs.AssignerProtocol.MemberMetadata.decode(metadata)?.topics.some((topic) => topics.includes(topic)) ?? true;
    return described.groups
      .filter(({ members }) =>
        members.some(({ memberMetadata }) => memberMetadata.length === 0 || reads(memberMetadata)),
      )
      .map(({ groupId }) => groupId);
  }

  groupId(name: string): string {
    return name.startsWith(`${this.prefix}.`) ? name : `${this.prefix}.${name}`;
  }

  /** A reader in a stage's group would take chains from that stage. */
  checkOwnGroup(name: string): void {
    if (STAGE_GROUPS.some((stage) => this.groupId(stage) === this.groupId(name)))
      throw new UsageError(`${this.groupId(name)} is a live stage's group. Choose another name for yours.`);
  }

  join(name: string, topics: readonly Topic[]): Membership {
    const group = this.groupId(name);
    return new Membership(
      this.#kafka,
      group,
      topics.map((topic) => topic.name),
      (topic) => this.committed(group, topic),
    );
  }

  /** A follower belongs to no group, so one that still runs cannot be seen. It is fenced. */
  async drop({ head, final }: ChainTopics): Promise<void> {
    if (await this.has(head)) {
      await head.claim("follower", "rewind");
      await (await head.produce("follower")).close();
    }
    for (const topic of [head, final]) {
      await topic.close();
      if (await this.has(topic)) await this.#admin(topic.name, (admin) => admin.deleteTopics({ topics: [topic.name] }));
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.splice(0).map((topic) => topic.close()));
  }
}
