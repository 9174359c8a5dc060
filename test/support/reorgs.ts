// A live chain for the tests of what serves applications, and what they should see of it.
import kafkajs from "kafkajs";
import { type Chain, TRANSFER } from "./chain.ts";
import { services } from "./needs.ts";
// Mends the timer of kafkajs that newer Nodes warn about.
import "../../lib/topics/internals.ts";

export const hashesOf = (chain: Chain, from = 0): string[] => chain.blocks.slice(from).map(({ block }) => block.hash);

export const logsOf = (chain: Chain) => chain.blocks.flatMap(({ receipts }) => receipts.flatMap(({ logs }) => logs));

export const erc20Logs = (chain: Chain) =>
  logsOf(chain).filter(({ topics }) => topics[0] === TRANSFER && topics.length === 3);

/** Does what retention does, to the records up to a cursor, or to all. */
export async function cutTopic(topic: string, cursor?: string) {
  const admin = new kafkajs.Kafka({ brokers: [services.kafka!], logLevel: kafkajs.logLevel.NOTHING }).admin();
  await admin.connect();
  // kafkajs deletes only from a topic whose metadata it has loaded.
  await admin.fetchTopicOffsets(topic);
  await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: cursor?.split("/")[2] ?? "-1" }] });
  await admin.disconnect();
}

/**
 * Adds 9 blocks through a longer, a shorter and a returning branch, with finality 8 blocks behind. `reached` waits
 * until a reader has the chain's head, so that each branch is seen.
 */
export async function playReorgs(chain: Chain, reached: () => Promise<unknown>) {
  let displaced = chain.blocks.slice(0, 0);
  const steps = [
    () => chain.mine(5),
    () => chain.reorg(2, 3),
    () => chain.reorg(3, 1),
    () => chain.mine(3),
    () => (displaced = chain.reorg(2, 2)),
    () => chain.restore(displaced) && chain.mine(2),
  ];
  for (const step of steps) {
    step();
    chain.finalized = Math.max(chain.finalized, chain.head - 8);
    await reached();
  }
}
