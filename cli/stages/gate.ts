import { count } from "../../lib/format.ts";
import { log, showProgress } from "../../lib/log.ts";
import { contains } from "../../lib/spans.ts";
import type { Broker } from "../../lib/topics/broker.ts";
import type { Membership } from "../../lib/topics/membership.ts";
import { lastBlock } from "../../lib/topics/tail.ts";
import { forward } from "../../services/gate/forward.ts";
import type { Chain } from "../chains.ts";
import { persist, whenAssigned } from "../supervise.ts";

export async function runGate(
  broker: Broker,
  membership: Membership,
  chain: Chain,
  until: number | undefined,
  signal: AbortSignal,
): Promise<void> {
  const chainId = await chain.id();
  const topics = broker.topicsOf(chainId);
  const { head, final, codec } = topics;

  /** Where the lake had `until` before the stream began, the follower emits nothing. */
  async function isDone(): Promise<boolean> {
    if (until === undefined) return false;
    const last = await lastBlock(final, codec);
    if (last) return last.number >= until;
    return (
      !(await lastBlock(head, codec)) && (await chain.lake("read")).plan.held.some((span) => contains(span, until))
    );
  }

  await persist("gate", chainId, signal, async (isRetry) => {
    if (isRetry) await broker.ensure(topics);
    await whenAssigned({ stage: "gate", chainId, topic: head, membership, signal, isDone }, async (tenure) => {
      const newest = await lastBlock(head, codec);
      await forward(topics, tenure, {
        until,
        lake: () => chain.lake("read"),
        onStart(last) {
          const where = last
            ? `after block ${last.number}, ${count(Math.max(0, (newest?.number ?? 0) - last.number), "block")} behind`
            : "at the start of";
          log.info({ chain: chainId }, `Chain ${chainId}: the gate resumes ${where} ${head.name} on Kafka.`);
        },
        onForward: ({ number }) => showProgress(`gate ${chainId}`, `gate at ${number}`),
      });
    });
  });
}
