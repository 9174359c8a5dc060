// Nodes with limits that they do not announce, in words that may mean anything. Time is simulated.
import fc from "fast-check";
import { afterAll, describe, expect, test, vi } from "vitest";
import { ChainNode } from "../lib/chain/node.ts";
import { prefetch } from "../lib/chain/prefetch.ts";
import { Rpc } from "../lib/rpc/client.ts";
import { numbersIn } from "../lib/spans.ts";
import { LogSearch } from "../services/backfill/logs.ts";
import { Chain, quantity } from "./support/chain.ts";
import { answer, type Call } from "./support/node.ts";
import { seeded } from "./support/random.ts";

vi.mock("node:timers/promises", () => ({ setTimeout: (ms: number) => new Promise((go) => setTimeout(go, ms)) }));
vi.useFakeTimers();
afterAll(() => void vi.useRealTimers());

const chain = new Chain({ transactions: 1 }).mine(400).finalize();
const HASHES = chain.blocks.slice(1).map(({ block }) => block.hash);

const RECEIPTS = new Map(chain.blocks.flatMap(({ receipts }) => receipts.map((each) => [each.transactionHash, each])));

interface Refusal {
  code: number;
  message: string;
  status?: number;
}

interface Provider {
  /** For a whole request. */
  request?(calls: Call[]): Refusal | false;
  call?(call: Call): Refusal | false;
  result?(call: Call): unknown;
}

function connected(provider: Provider, { traces = false, blocksAtOnce = 50 } = {}) {
  const asked: Call[] = [];
  async function send(body: string) {
    await new Promise((go) => setTimeout(go, 20));
    const calls: Call[] = [JSON.parse(body)].flat();
    asked.push(...calls);
    const whole = provider.request?.(calls);
    if (whole) return { status: whole.status ?? 200, text: JSON.stringify({ id: null, error: whole }) };
    const replies = calls.map((call) => {
      const error = provider.call?.(call);
      return error
        ? { id: call.id, error }
        : { id: call.id, result: provider.result?.(call) ?? RECEIPTS.get(call.params[0]) ?? answer(chain, call) };
    });
    return { status: 200, text: JSON.stringify(replies) };
  }
  const hooks = { signal: new AbortController().signal, warn() {}, connect: async () => ({ send, close() {} }) };
  const rpc = new Rpc({ urls: ["http://node"], patienceMs: Number.POSITIVE_INFINITY, chainId: chain.chainId }, hooks);
  const node = new ChainNode(rpc, { chainId: chain.chainId, traces });
  async function finish<Value>(work: Promise<Value>) {
    const [outcome, start] = [work.finally(() => rpc.close()), Date.now()];
    let isDone = false;
    outcome.catch(() => {}).then(() => (isDone = true));
    while (!isDone && Date.now() - start < 3_600_000) await vi.advanceTimersByTimeAsync(1000);
    expect(isDone, "it should finish within an hour").toBe(true);
    return outcome;
  }
  async function hashes(last = 400) {
    const limits = {
      concurrency: 32,
      maxBytes: 2 ** 25,
      blocksPerRequest: () => Math.min(blocksAtOnce, node.blocksPerRequest),
    };
    const all: string[] = [];
    for await (const { blocks } of prefetch(numbersIn([{ from: 1, to: last }]), (some) => node.blocks(some), limits))
      all.push(...blocks.map(({ header }) => header.block_hash));
    return all;
  }
  return { asked, node, finish, hashes: (last?: number) => finish(hashes(last)) };
}

const WORDS: Refusal[] = [
  { code: -32011, message: "no backend is currently healthy to serve traffic", status: 503 },
  { code: -32014, message: "maximum 10 calls in 1 batch" },
  { code: -32000, message: "logs matched by query exceeds limit of 10000" },
  { code: -32600, message: "trace_block is not available on this network" },
  { code: -32600, message: "Monthly capacity limit exceeded.", status: 403 },
  { code: -32005, message: "project ID request rate exceeded", status: 429 },
  { code: -32600, message: "batch too large" },
  { code: -32601, message: "Method not found" },
  { code: 4444, message: "pruned history unavailable" },
  { code: -32602, message: "block range is too wide" },
];
const [UNHEALTHY, BASE_BATCH, ARBITRUM_LOGS, NO_TRACES, SPENT, , , , PRUNED] = WORDS;
const anyWords = fc.oneof(
  fc.constantFrom(...WORDS),
  fc.record({
    code: fc.integer({ min: -32100, max: -32000 }),
    message: fc.lorem(),
    status: fc.constantFrom(200, 400, 500),
  }),
);
const during = (from: number, to: number, refusal: Refusal) => {
  const start = Date.now();
  return () => Date.now() - start >= from && Date.now() - start < to && refusal;
};

describe("blocks", () => {
  test.each(WORDS)("no single reply ends the work, nor ten seconds of them: $message", async (refusal) => {
    for (const ms of [1, 10_000])
      expect(await connected({ request: during(60, 60 + ms, refusal) }).hashes(100)).toEqual(HASHES.slice(0, 100));
  });

  test("Base's limit of ten calls in a batch costs few calls", async () => {
    const { hashes, asked } = connected({ request: (calls) => calls.length > 10 && BASE_BATCH });
    expect(await hashes()).toEqual(HASHES);
    expect(asked.length).toBeLessThan(1.25 * 800);
  });

  test("an outage is not taken for a limit on batches", async () => {
    const { hashes, node } = connected({ request: during(100, 120_000, UNHEALTHY) });
    expect(await hashes()).toEqual(HASHES);
    expect(node.rpc.current.batch.size).toBeGreaterThan(10);
  });

  test("a rate limit in unknown words costs less than twice the calls", async () => {
    let freeAt = 0;
    function request({ length }: Call[]) {
      if (Date.now() < freeAt || length > 20) return { code: 1, message: "no" };
      freeAt = Date.now() + 10 * length;
      return false;
    }
    const { hashes, asked } = connected({ request });
    expect(await hashes()).toEqual(HASHES);
    expect(asked.length).toBeLessThan(2 * 800);
  });

  test("stray 429s slow nothing down", async () => {
    const [random, start] = [seeded(1), Date.now()];
    expect(await connected({ request: () => random() < 0.04 && WORDS[5] }, { blocksAtOnce: 1 }).hashes()).toEqual(
      HASHES,
    );
    expect(Date.now() - start).toBeLessThanOrEqual(4000);
  });

  test("R3: a spent plan is one that lasts while eth_chainId fails too", async () => {
    await expect(connected({ request: () => SPENT }).hashes()).rejects.toThrow(/Monthly capacity.*key and the plan/);
    const aside = during(0, 300_000, SPENT);
    expect(await connected({ request: ([{ method }]) => method !== "eth_chainId" && aside() }).hashes()).toEqual(
      HASHES,
    );
  });

  test("R16: a pruned block is one that lasts while the latest is served", async () => {
    const { hashes } = connected({ call: ({ params }) => Number(params[0]) === 9 && PRUNED });
    await expect(hashes()).rejects.toThrow(/block 9.*archive node/);
  });

  test("a tracer that is refused in any words gives way to the other", async () => {
    const frames = ({ method, params }) =>
      method === "debug_traceBlockByNumber"
        ? chain.blocks[Number(params[0])].block.transactions.map(({ from }) => ({ result: { type: "CALL", from } }))
        : undefined;
    for (const refusal of [NO_TRACES, UNHEALTHY, SPENT]) {
      const provider = { call: ({ method }) => method === "trace_block" && refusal, result: frames };
      const { hashes, asked } = connected(provider, { traces: true });
      expect(await hashes()).toEqual(HASHES);
      expect(asked.filter(({ method }) => method === "trace_block").length).toBeLessThan(40);
    }
  });

  test("property: within twice the calls of a client that knew the limits", async () => {
    const limits = fc.record({
      batch: fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 120 })),
      cutsReplies: fc.boolean(),
      hasBlockReceipts: fc.boolean(),
      rate: fc.option(fc.integer({ min: 20, max: 500 })),
      rateStatus: fc.constantFrom(429, 200),
      faultRate: fc.constantFrom(0, 0.05),
      words: fc.tuple(anyWords, anyWords, anyWords, anyWords),
    });
    const property = fc.asyncProperty(
      limits,
      async ({ batch, cutsReplies, hasBlockReceipts, rate, rateStatus, faultRate, words }) => {
        const random = seeded(batch);
        let [tokens, filledAt] = [rate, Date.now()];
        function isOverRate(calls: number) {
          [tokens, filledAt] = [Math.min(rate, tokens + (rate * (Date.now() - filledAt)) / 1000), Date.now()];
          if (tokens < calls) return true;
          tokens -= calls;
          return false;
        }
        const { hashes, asked } = connected({
          request: ({ length }) =>
            (random() < faultRate && words[0]) ||
            (length > batch && !cutsReplies && words[1]) ||
            (rate !== null && isOverRate(length) && { ...words[2], status: rateStatus }),
          call: ({ id, method }) =>
            (Number(id) >= batch && words[1]) || (method === "eth_getBlockReceipts" && !hasBlockReceipts && words[3]),
        });
        expect(await hashes()).toEqual(HASHES);
        expect(asked.length).toBeLessThanOrEqual(2 * (400 + (hasBlockReceipts ? 400 : RECEIPTS.size)));
      },
    );
    await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 12) });
  });
});

describe("logs", () => {
  const addressOf = (at: number) => `0x${at.toString(16).padStart(40, "0")}`;

  /** Address n logs in each block that is a multiple of `every`, plus n. */
  async function search(
    { blocks, addresses, every },
    refuses: (range: number, count: number, logs: number) => Refusal | false,
  ) {
    const logsOf = ({ fromBlock, toBlock, address }) =>
      address.flatMap((each: string) => {
        const logs = [];
        for (let at = Number(each); at <= Number(toBlock); at += every)
          if (at >= Number(fromBlock)) logs.push({ address: each, blockNumber: quantity(at), topics: [], data: "0x" });
        return logs;
      });
    const { node, asked, finish } = connected({
      call: ({ method, params: [filter] }) =>
        method === "eth_getLogs" &&
        refuses(filter.toBlock - filter.fromBlock + 1, filter.address.length, logsOf(filter).length),
      result: ({ method, params }) => (method === "eth_getLogs" ? logsOf(params[0]) : {}),
    });
    const all = Array.from({ length: addresses }, (_, at) => addressOf(at + 1));
    const found = new Set<string>();
    async function collect() {
      for await (const logs of new LogSearch(node).find({ from: 0, to: blocks - 1 }, all))
        for (const log of logs) found.add(`${log.address} ${log.block_number}`);
    }
    await finish(collect());
    const expected = logsOf({ fromBlock: 0, toBlock: blocks - 1, address: all });
    expect(found).toEqual(new Set(expected.map((log) => `${log.address} ${Number(log.blockNumber)}`)));
    return asked.length;
  }

  test("Arbitrum's cap on results halves the range, and a cap on addresses the list", async () => {
    await search({ blocks: 5000, addresses: 3, every: 10 }, (_, __, logs) => logs > 100 && ARBITRUM_LOGS);
    const tooMany = { code: -32602, message: "exceed max addresses" };
    expect(
      await search({ blocks: 50_000, addresses: 200, every: 1e6 }, (_, count) => count > 10 && tooMany),
    ).toBeLessThan(200);
  });

  test("a log index that is away for a while is waited for", async () => {
    const isAway = during(2000, 120_000, UNHEALTHY);
    expect(
      await search({ blocks: 5000, addresses: 3, every: 10 }, (range) => isAway() || (range > 100 && BASE_BATCH)),
    ).toBeGreaterThan(100);
  });

  test("a node that refuses every search is named", async () => {
    await expect(search({ blocks: 50, addresses: 2, every: 9 }, () => UNHEALTHY)).rejects.toThrow(
      /refuses eth_getLogs/,
    );
  });

  test("property: within twice the calls of a client that knew the limits", async () => {
    const limits = fc.record({
      range: fc.oneof(fc.integer({ min: 1, max: 50 }), fc.integer({ min: 50, max: 20_000 })),
      count: fc.integer({ min: 1, max: 60 }),
      groups: fc.integer({ min: 1, max: 6 }),
      words: fc.tuple(anyWords, anyWords),
    });
    const property = fc.asyncProperty(limits, async ({ range, count, groups, words }) => {
      const ranges = Math.ceil(200 / groups);
      const job = { blocks: range * ranges, addresses: count * groups, every: 1e9 };
      const calls = await search(
        job,
        (blocks, addresses) => (blocks > range && words[0]) || (addresses > count && words[1]),
      );
      // A search is two calls, with the header that shows that the node has its blocks.
      expect(calls).toBeLessThanOrEqual(2 * (2 * ranges * groups));
    });
    await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 25) });
  });
});
