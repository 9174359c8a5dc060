import type { RawLog } from "../../lib/abi/event.ts";
import type { ChainNode } from "../../lib/chain/node.ts";
import { hex, int, type Json, list, quantity } from "../../lib/chain/reply.ts";
import { VarveError } from "../../lib/errors.ts";
import type { Fault } from "../../lib/rpc/classify.ts";
import { RefusedError } from "../../lib/rpc/client.ts";
import { Limit } from "../../lib/rpc/limit.ts";
import { now } from "../../lib/rpc/pace.ts";
import { contains, type Span } from "../../lib/spans.ts";

export const ADDRESSES_PER_CALL = 500;
const WIDEST_RANGE = 100_000;
const ROUNDS_FOR_METHOD = 8;
const CANARY_BLOCKS = 8;

const isTooWide = ({ hint }: Fault): boolean => hint === "narrow";
/** Nothing is ever logged from here, so a node that refuses to look for it refuses the method. */
const QUIET_ADDRESS = `0x${"0".repeat(36)}dead`;

/** The logs of the first `count` addresses, through block `to`. */
interface Found {
  logs: RawLog[];
  to: number;
  count: number;
}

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

/** `eth_getLogs`, over ranges that adapt to the provider. No root proves an absence, so each answer is cross-examined. */
export class LogSearch {
  readonly #node: ChainNode;
  /** Blocks in one call. Its `most` is the range that the node has been shown to answer for. */
  readonly #blocks = new Limit(WIDEST_RANGE, WIDEST_RANGE);
  readonly #addresses = new Limit(ADDRESSES_PER_CALL, ADDRESSES_PER_CALL);

  constructor(node: ChainNode) {
    this.#node = node;
  }

  get range(): number {
    return this.#blocks.size;
  }

  /** `undefined` when the node refuses. A lagging node answers for blocks that it lacks with an empty list. */
  async #ask(
    span: Span,
    address: readonly string[],
    topics: (string | null)[] | undefined,
    isRefusal: (fault: Fault) => boolean,
  ): Promise<RawLog[] | undefined> {
    const { rpc } = this.#node;
    const calls = [
      { method: "eth_getBlockByNumber", params: [quantity(span.to), false] },
      {
        method: "eth_getLogs",
        params: [{ fromBlock: quantity(span.from), toBlock: quantity(span.to), address, topics }],
        isRefusal,
      },
    ];
    for (let attempt = 0, since = now(); ; attempt++) {
      try {
        const [header, logs] = await rpc.ask(calls);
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
          const other = Math.min(span.to, Math.max(span.from, number + direction * (this.#blocks.most - 1)));
          const probe = { from: Math.min(number, other), to: Math.max(number, other) };
          const found = await this.#ask(probe, [canary.address], topics, isTooWide);
          // A node that refuses a range aloud does not also cut it in silence.
          if (!found || found.some((log) => log.block_number === number)) break;
          if (probe.from === probe.to && ++misses === 3) {
            throw new VarveError(
              `${this.#node.rpc.current.label} leaves a log of block ${number} out of eth_getLogs, so it cannot say that a contract is quiet. Use a node with a whole log index.`,
            );
          }
          this.#blocks.most = Math.ceil((probe.to - probe.from + 1) / 2);
        }
        break;
      }
    }
  }

  /** Waits while even a search that finds nothing is refused. An endpoint that has never answered one is given up. */
  async #waitedForMethod(number: number): Promise<boolean> {
    const { rpc } = this.#node;
    for (let round = 0, since = now(); ; round++) {
      const endpoint = rpc.current;
      if (await this.#ask({ from: number, to: number }, [QUIET_ADDRESS], undefined, () => false)) return round > 0;
      const trouble = `${endpoint.label} refuses eth_getLogs`;
      if (round >= ROUNDS_FOR_METHOD && !endpoint.served.has("eth_getLogs"))
        rpc.retire(endpoint, `${trouble}. Use a node that serves this method.`);
      rpc.setAside(endpoint, "it refuses eth_getLogs");
      await rpc.pause(round, since, trouble);
    }
  }

  /**
   * The logs of as much of `span` as the node takes at once, for as many of `addresses`. What it refuses is halved:
   * first the range, then the list. If one block of one address is still too much, the block itself is fetched.
   */
  async #next(span: Span, addresses: readonly string[], topics?: string[]): Promise<Found> {
    const ask = async (blocks: number, count: number, isRefusal: (fault: Fault) => boolean) => {
      const to = span.from + blocks - 1;
      const logs = await this.#ask({ from: span.from, to }, addresses.slice(0, count), topics, isRefusal);
      return logs && { logs, to, count };
    };
    const wanted = { blocks: span.to - span.from + 1, count: addresses.length };
    let blocks = this.#blocks.take(wanted.blocks);
    // One probe at a time, so that a failure has one cause.
    let count = blocks > this.range ? Math.min(wanted.count, this.#addresses.size) : this.#addresses.take(wanted.count);
    const probed = blocks > this.range ? this.#blocks : count > this.#addresses.size ? this.#addresses : undefined;
    let found = await ask(blocks, count, probed ? () => true : isTooWide);
    if (found) {
      this.#blocks.passed(blocks);
      this.#addresses.passed(count);
      return found;
    }
    if (probed) {
      probed.probeFailed(probed === this.#blocks ? blocks : count);
      return this.#next(span, addresses, topics);
    }
    while (blocks > 1 || count > 1) {
      const [limit, failed] = blocks > 1 ? [this.#blocks, blocks] : [this.#addresses, count];
      const half = Math.ceil(failed / 2);
      if (blocks > 1) blocks = half;
      else count = half;
      // The last step waits out an outage, in which all the others fail at once.
      found = await ask(blocks, count, () => blocks * count > 1);
      if (!found) continue;
      limit.lower(half, failed);
      return found;
    }
    if (await this.#waitedForMethod(span.from)) return this.#next(span, addresses, topics);
    const [block] = (await this.#node.blocks([span.from])).blocks;
    const own = new Set(addresses);
    return { logs: block!.logs.filter(({ address }) => own.has(address)), to: span.from, count: addresses.length };
  }

  /** The logs of some addresses, some perhaps twice. Without `topic0`, only the blocks that hold them are sure to be complete. */
  async *find(span: Span, addresses: Iterable<string>, topic0?: string): AsyncGenerator<RawLog[]> {
    const source = addresses[Symbol.iterator]();
    /** Addresses that have been searched up to `from`. */
    const waiting: { from: number; addresses: string[] }[] = [];
    for (;;) {
      const group = waiting.pop() ?? { from: span.from, addresses: [] };
      while (group.from === span.from && group.addresses.length < ADDRESSES_PER_CALL) {
        const step = source.next();
        if (step.done) break;
        group.addresses.push(step.value);
      }
      if (group.addresses.length === 0 || group.from > span.to) return;
      const { from } = group;
      const { logs, to, count } = await this.#next(
        { from, to: span.to },
        group.addresses,
        topic0 ? [topic0] : undefined,
      );
      yield logs;
      // Some providers cut a long answer short without a word, so only an empty answer ends a range.
      const last = logs.reduce((highest, log) => Math.max(highest, log.block_number), -1);
      const next = last < 0 ? to + 1 : topic0 && last > from ? last : last + 1;
      if (count < group.addresses.length) waiting.push({ from, addresses: group.addresses.slice(count) });
      if (next <= span.to) waiting.push({ from: next, addresses: group.addresses.slice(0, count) });
    }
  }
}
