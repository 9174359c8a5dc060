import type { RawLog } from "../../lib/abi/event.ts";
import type { ChainNode } from "../../lib/chain/node.ts";
import { hex, int, type Json, list, quantity } from "../../lib/chain/reply.ts";
import { VarveError } from "../../lib/errors.ts";
import type { Fault } from "../../lib/rpc/classify.ts";
import { RefusedError } from "../../lib/rpc/client.ts";
import { now } from "../../lib/rpc/pace.ts";
import { contains, type Span } from "../../lib/spans.ts";

export const ADDRESSES_PER_CALL = 500;
const WIDEST_RANGE = 100_000;
const CANARY_BLOCKS = 8;

const isTooWide = ({ action, reason }: Fault): boolean =>
  action === "narrow" || action === "shrink" || /timed? ?out|no reply/i.test(reason);

function logOf(log: Json): RawLog {
  const [topic0 = null, topic1 = null, topic2 = null, topic3 = null] = list(log.topics).map(hex);
  return {
    block_number: int(log.blockNumber),
    address: hex(log.address),
    topic0,
    topic1,
    topic2,
    topic3,
    data: hex(log.data),
  };
}

function* forEachCall(addresses: Iterable<string>): Generator<string[]> {
  const some = new Set<string>();
  for (const address of addresses) {
    if (some.add(address).size < ADDRESSES_PER_CALL) continue;
    yield [...some];
    some.clear();
  }
  if (some.size > 0) yield [...some];
}

/** `eth_getLogs`, over ranges that adapt to the provider. No root proves an absence, so each answer is cross-examined. */
export class LogSearch {
  readonly #node: ChainNode;
  /** The most blocks that one call may span; and the most that it has been shown to answer for. */
  range = WIDEST_RANGE;
  #trustedRange = WIDEST_RANGE;

  constructor(node: ChainNode) {
    this.#node = node;
  }

  /** `undefined` when the range is too wide. A lagging node answers for blocks that it lacks with an empty list. */
  async #ask(span: Span, address: readonly string[], topics?: (string | null)[]): Promise<RawLog[] | undefined> {
    const { rpc } = this.#node;
    const calls = [
      { method: "eth_getBlockByNumber", params: [quantity(span.to), false] },
      {
        method: "eth_getLogs",
        params: [{ fromBlock: quantity(span.from), toBlock: quantity(span.to), address, topics }],
      },
    ];
    for (let attempt = 0, since = now(); ; attempt++) {
      try {
        const [header, logs] = await rpc.ask(calls, isTooWide);
        if (header!.result && Array.isArray(logs!.result) && header!.endpoint === logs!.endpoint) {
          return logs!.result.map(logOf).filter((log) => contains(span, log.block_number));
        }
        const trouble = `${header!.endpoint.label} does not have block ${span.to}, so its answer on logs proves nothing`;
        rpc.setAside(header!.endpoint, trouble);
        await rpc.pause(attempt, since, trouble);
      } catch (error) {
        if (error instanceof RefusedError) return undefined;
        throw error;
      }
    }
  }

  /** Narrows the range until the node finds a log that a proved block is known to hold, at the range's far end. */
  async calibrate(span: Span): Promise<void> {
    for (const direction of [1, -1]) {
      const start = direction > 0 ? span.from : span.to;
      for (
        let number = start;
        contains(span, number) && Math.abs(number - start) < CANARY_BLOCKS;
        number += direction
      ) {
        const canary = (await this.#node.blocks([number])).blocks[0]!.logs.at(-1);
        if (!canary) continue;
        const topics = [canary.topic0, canary.topic1, canary.topic2, canary.topic3].filter((topic) => topic !== null);
        for (let misses = 0; ; ) {
          const other = Math.min(span.to, Math.max(span.from, number + direction * (this.#trustedRange - 1)));
          const probe = { from: Math.min(number, other), to: Math.max(number, other) };
          const found = await this.#ask(probe, [canary.address], topics);
          // A node that refuses a range aloud does not also cut it in silence.
          if (!found || found.some((log) => log.block_number === number)) break;
          if (probe.from === probe.to && ++misses === 3) {
            throw new VarveError(
              `${this.#node.rpc.current.label} leaves a log of block ${number} out of eth_getLogs, so it cannot say that a contract is quiet. Use a node with a whole log index.`,
            );
          }
          this.#trustedRange = Math.ceil((probe.to - probe.from + 1) / 2);
        }
        break;
      }
    }
    this.range = Math.min(this.range, this.#trustedRange);
  }

  /** The logs of some addresses, some perhaps twice. Without `topic0`, only the blocks that hold them are sure to be complete. */
  async *find(span: Span, addresses: Iterable<string>, topic0?: string): AsyncGenerator<RawLog[]> {
    for (const some of forEachCall(addresses)) {
      for (let from = span.from; from <= span.to; ) {
        const to = Math.min(span.to, from + Math.floor(this.range) - 1);
        const logs = await this.#ask({ from, to }, some, topic0 ? [topic0] : undefined);
        if (!logs && to > from) {
          this.range = Math.min(this.range, Math.ceil((to - from + 1) / 2));
          continue;
        }
        this.range = Math.min(this.#trustedRange, this.range * 1.05);
        const found =
          logs ?? (await this.#node.blocks([from])).blocks[0]!.logs.filter(({ address }) => some.includes(address));
        yield found;
        // Some providers cut a long answer short without a word, so only an empty answer ends a range.
        const last = found.reduce((highest, log) => Math.max(highest, log.block_number), -1);
        from = last < 0 ? to + 1 : topic0 && last > from ? last : last + 1;
      }
    }
  }
}
