import type { Finality } from "../../lib/chain/node.ts";
import { count } from "../../lib/format.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Writer } from "../../lib/lake/writer.ts";
import { log, showProgress } from "../../lib/log.ts";
import { ALIVE_MS } from "../../lib/status/completeness.ts";
import type { Broker } from "../../lib/topics/broker.ts";
import type { Membership } from "../../lib/topics/membership.ts";
import type { Chain } from "../chains.ts";
import type { Context } from "../context.ts";
import { persist, whenAssigned } from "../supervise.ts";
import { applySettings, givenSettings, requireNoFailure, writersFor } from "../writing.ts";

/** A chain's lake, with the given settings recorded, and ready for a stream. */
export class Storing {
  readonly lake: ChainLake;
  readonly #context: Context;
  readonly #newWriter: () => Promise<Writer>;

  constructor(context: Context, lake: ChainLake, newWriter: () => Promise<Writer>) {
    [this.#context, this.lake, this.#newWriter] = [context, lake, newWriter];
  }

  static async open(context: Context, chain: Chain, finality?: Finality): Promise<Storing> {
    const lake = await chain.lake("write");
    const given = await givenSettings(context, chain, lake, finality);
    const newWriter = await writersFor(context, lake);
    await applySettings(lake, given);
    return new Storing(context, lake, newWriter);
  }

  /** Gives `work` a writer, and afterwards lets that finish what it has begun. */
  async write(work: (writer: Writer) => Promise<void>): Promise<void> {
    const writer = await this.#newWriter();
    try {
      await work(writer);
      await writer.finish();
    } finally {
      await writer.idle();
    }
    if (!this.#context.flags.rawOnly && !this.#context.signal.aborted) requireNoFailure(this.lake);
  }

  /** As `write`, and meanwhile the lake says that a stream is alive. */
  async stream(work: (writer: Writer) => Promise<void>): Promise<void> {
    let saying = Promise.resolve();
    const say = (aliveAt?: string): Promise<void> => {
      saying = saying.then(() => this.lake.updateStream((stream) => ({ ...stream, aliveAt }))).catch(() => {});
      return saying;
    };
    const timer = setInterval(() => say(new Date().toISOString()), ALIVE_MS);
    await say(new Date().toISOString());
    try {
      await this.write(work);
    } finally {
      clearInterval(timer);
      await say();
    }
  }

  /** Runs the sink on the final topic. */
  async sink(broker: Broker, membership: Membership, until: number | undefined, signal: AbortSignal): Promise<void> {
    const [{ isSunk, sink }, { lastBlock }] = await Promise.all([
      import("../../services/sink/sink.ts"),
      import("../../lib/topics/tail.ts"),
    ]);
    const { lake } = this;
    const { chainId } = lake;
    const topics = broker.topicsOf(chainId);
    const isDone = async (): Promise<boolean> => until !== undefined && isSunk(topics, lake, until);
    await persist("sink", chainId, signal, async (isRetry) => {
      if (isRetry) await broker.ensure(topics);
      await whenAssigned(
        { stage: "sink", chainId, topic: topics.final, membership, signal, isDone },
        async (tenure) => {
          const newest = await lastBlock(topics.final, topics.codec);
          const onStart = (next?: number): void => {
            const where =
              next === undefined
                ? "waits for the first block of"
                : `resumes at block ${next}, ${count(Math.max(0, (newest?.number ?? -1) + 1 - next), "block")} behind`;
            log.info(
              { chain: chainId },
              `Chain ${chainId}: the sink ${where} ${topics.final.name} on Kafka, into ${lake.storage.location}.`,
            );
          };
          await this.stream((writer) =>
            sink(topics, writer, tenure, {
              until,
              onStart,
              onBlock: ({ number }) => showProgress(`sink ${chainId}`, `sink at ${number}`),
            }),
          );
        },
      );
      // An earlier run may have stored the last block and died before publishing or building.
      await this.write(async () => {});
    });
  }
}
