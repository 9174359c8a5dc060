import type { Position } from "../../lib/chain/events.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";
import { tombstonesOf } from "../../lib/topics/keys.ts";
import { readTail } from "../../lib/topics/tail.ts";
import type { FollowerEvent } from "./emitted-chain.ts";

/**
 * Writes the follower's events to the head topic. It fences first, so that the tail that it then reads is the last
 * word; `start` gets that tail, or nothing on a first start.
 */
export async function publish(
  topics: ChainTopics,
  start: (tail?: Position) => AsyncIterable<FollowerEvent | undefined>,
): Promise<void> {
  const { head, final, codec } = topics;
  const encoder = await codec.encoder([head.name, final.name]);
  const producer = await head.produce("follower");
  try {
    for await (const event of start((await readTail(head, codec)) ?? (await topics.positionAfterFinal()))) {
      if (!event) await producer.checkFence();
      else if (event.kind === "block") await producer.append(encoder.block(event.block));
      else if (event.kind === "safe") await producer.append([encoder.safe(event.block)]);
      else for (const orphan of event.orphans) await producer.append(tombstonesOf(orphan));
    }
    await producer.flush();
  } finally {
    await producer.close();
  }
}
