import type { Position } from "../chain/events.ts";
import type { Codec } from "./codec.ts";
import { lastBlock } from "./tail.ts";
import type { Topic } from "./topic.ts";

/** One chain's two topics. */
export class ChainTopics {
  readonly head: Topic;
  readonly final: Topic;
  readonly codec: Codec;

  constructor(head: Topic, final: Topic, codec: Codec) {
    this.head = head;
    this.final = final;
    this.codec = codec;
  }

  /** Where a follower goes on when the head topic has been emptied and the final topic has not. */
  async positionAfterFinal(): Promise<Position | undefined> {
    const safe = await lastBlock(this.final, this.codec);
    return safe && { first: safe.number + 1, safe, unsafe: [] };
  }
}
