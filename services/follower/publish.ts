import { randomUUID } from "node:crypto";
import type { Position } from "../../lib/chain/events.ts";
import { FencedError, OutageError } from "../../lib/errors.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";
import { tombstonesOf } from "../../lib/topics/keys.ts";
import type { Producer } from "../../lib/topics/producer.ts";
import { readTail } from "../../lib/topics/tail.ts";
import type { FollowerEvent } from "./emitted-chain.ts";

const ROLE = "follower";

/** One follower's hold on the head topic, through every outage. The one that started last has it. */
export class Publisher {
  readonly #topics: ChainTopics;
  readonly #id = randomUUID();
  #hasClaimed = false;

  constructor(topics: ChainTopics) {
    this.#topics = topics;
  }

  async #claim(): Promise<void> {
    const { head } = this.#topics;
    const holder = this.#hasClaimed ? await head.holderOf(ROLE) : undefined;
    if (holder && holder !== this.#id)
      throw new FencedError(`Fenced from ${head.name}: another follower has taken over while this one was cut off.`);
    if (!holder) await head.claim(ROLE, this.#id);
    this.#hasClaimed = true;
  }

  /**
   * Writes the follower's events to the head topic. It fences first, so that the tail that it then reads is the last
   * word; `start` gets that tail, or nothing on a first start.
   */
  async publish(start: (tail?: Position) => AsyncIterable<FollowerEvent | undefined>): Promise<void> {
    const { head, final, codec } = this.#topics;
    const encoder = await codec.encoder([head.name, final.name]);
    await this.#claim();
    let producer: Producer | undefined;
    try {
      producer = await head.produce(ROLE);
      for await (const event of start((await readTail(head, codec)) ?? (await this.#topics.positionAfterFinal()))) {
        if (!event) await producer.checkFence();
        else if (event.kind === "block") await producer.append(encoder.block(event.block));
        else if (event.kind === "safe") await producer.append([encoder.safe(event.block)]);
        else for (const orphan of event.orphans) await producer.append(tombstonesOf(orphan));
      }
      await producer.flush();
    } catch (error) {
      // Its transaction has timed out, or a deposed follower came back at the very moment of the change.
      if (!(error instanceof FencedError) || (await head.holderOf(ROLE)) !== this.#id) throw error;
      throw new OutageError("kafka", `The follower was fenced from ${head.name}, which is still its own.`);
    } finally {
      await producer?.close();
    }
  }
}
