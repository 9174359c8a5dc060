import type { Broker } from "../topics/broker.ts";
import type { ChainTopics } from "../topics/chain-topics.ts";
import { readEntries } from "../topics/entries.ts";
import { lastBlock } from "../topics/tail.ts";
import type { Topic } from "../topics/topic.ts";

export interface GroupLag {
  group: string;
  /** Offsets, transaction markers included. */
  lag: number;
  /** Until retention reaches the group's next record. Null when the group has none left, or nothing ages out. */
  headroom_seconds: number | null;
}

async function lagOf(broker: Broker, group: string, topic: Topic): Promise<GroupLag[]> {
  const committed = await broker.committed(broker.groupId(group), topic.name);
  if (!committed && group === "projector") return [];
  const { low, high } = await topic.offsets();
  const from = Math.min(high, Math.max(low, committed?.offset ?? low));
  for await (const entry of readEntries(topic, broker.codec, { from, to: high, fetchBytes: 1 })) {
    if (entry?.kind !== "block") continue;
    const retentionMs = await broker.retentionMs(topic);
    return [
      {
        group,
        lag: high - from,
        headroom_seconds: retentionMs > 0 ? Math.round((Number(entry.time) + retentionMs - Date.now()) / 1000) : null,
      },
    ];
  }
  return [{ group, lag: 0, headroom_seconds: null }];
}

/** Nothing, while the topics do not exist. */
export async function topicReport(broker: Broker, { head, final, codec }: ChainTopics) {
  if (!(await broker.has(head)) || !(await broker.has(final))) return undefined;
  const groups = [
    ...(await lagOf(broker, "gate", head)),
    ...(await lagOf(broker, "sink", final)),
    ...(await lagOf(broker, "projector", head)),
  ];
  return { head: await lastBlock(head, codec), final: await lastBlock(final, codec), groups };
}
