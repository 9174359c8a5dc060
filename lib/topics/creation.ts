import type { Admin } from "kafkajs";
import { VarveError } from "../errors.ts";
import { causesOf, explain } from "./failures.ts";

/** The largest row that the lake takes, and room for its batch; then what managed brokers allow; then the broker's own. */
const MESSAGE_BYTES = [33 * 2 ** 20, 20 * 2 ** 20, 8 * 2 ** 20, undefined];
/** The broker's default, and what a managed one may insist on instead. */
const REPLICATION_FACTORS = [-1, 3];
const REFUSED_SETTING = /POLICY_VIOLATION|INVALID_CONFIG|INVALID_REPLICATION_FACTOR|INVALID_REQUEST/;

export interface TopicOptions {
  /** For topics that varve makes. The broker's default, and seven days. */
  replicationFactor?: number;
  retentionHours?: number;
}

/** Makes a topic with the largest messages that the broker allows, which only trying can tell. */
export async function createTopic(admin: Admin, topic: string, options: TopicOptions): Promise<void> {
  const { replicationFactor: given, retentionHours = 7 * 24 } = options;
  let refusal: unknown;
  for (const replicationFactor of given ? [given] : REPLICATION_FACTORS) {
    for (const bytes of MESSAGE_BYTES) {
      const config = {
        "cleanup.policy": "delete",
        "retention.ms": Math.round(retentionHours * 3_600_000),
        ...(bytes && { "max.message.bytes": bytes }),
      };
      const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
      try {
        const topics = [{ topic, numPartitions: 1, replicationFactor, configEntries }];
        return void (await admin.createTopics({ waitForLeaders: false, topics }));
      } catch (error) {
        if (!causesOf(error).some(({ type }) => REFUSED_SETTING.test(type ?? ""))) throw error;
        refusal ??= error;
      }
    }
  }
  throw new VarveError(
    `${explain(refusal, topic).message} A smaller limit on messages does not help. Lower KAFKA_REPLICATION_FACTOR or KAFKA_RETENTION_HOURS, or make the topic yourself, with one partition.`,
  );
}
