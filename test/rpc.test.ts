import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { requireSafe } from "../lib/chain/connect.ts";
import { ChainNode } from "../lib/chain/node.ts";
import { classify } from "../lib/rpc/classify.ts";
import { Rpc } from "../lib/rpc/client.ts";
import { LogSearch } from "../services/backfill/logs.ts";
import { Chain } from "./support/chain.ts";
import { atEnd } from "./support/cli.ts";
import { answer, type Hooks, serve } from "./support/node.ts";

const chain = new Chain({ seed: 5 }).mine(30).finalize();
const NUMBERS = Array.from({ length: 30 }, (_, at) => at + 1);
const HASHES = NUMBERS.map((number) => chain.blocks[number]!.block.hash);

async function client(hooks: Hooks[], { patienceMs = 60_000, traces = false, path = "", chains = [] as Chain[] } = {}) {
  const servers = await Promise.all(hooks.map((own, at) => serve(chains[at] ?? chain, own)));
  const warnings: string[] = [];
  const waits: number[] = [];
  const stop = new AbortController();
  const sleep = async (ms: number) => void waits.push(ms);
  const options = { urls: servers.map(({ url }) => url + path), patienceMs, chainId: chain.chainId };
  const rpc = new Rpc(options, { signal: stop.signal, warn: (_, text) => warnings.push(text), sleep });
  atEnd(() => Promise.all([stop.abort(), ...servers.map((server) => server.close())]));
  const node = new ChainNode(rpc, { chainId: chain.chainId, traces });
  const hashes = async (numbers = NUMBERS) =>
    (await node.blocks(numbers)).blocks.map(({ header }) => header.block_hash);
  return { servers, warnings, waits, node, hashes, stop };
}

const send = (response, body, status = 200, headers = {}) =>
  Boolean(response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body)));
const resultsOf = (body) => [body].flat().map((call) => ({ id: call.id, result: answer(chain, call) }));
/** A hook that acts on the first few requests only. */
const atFirst =
  (times: number, hook) =>
  (...args) =>
    times-- > 0 ? hook(...args) : undefined;

describe("R1: the shortcuts, by words, then code, then status", () => {
  test.each([
    ["R2", "slow down", 429, 429, "Your app has exceeded its compute units per second capacity"],
    ["R3", "denied", -32600, 403, "Monthly capacity limit exceeded."],
    ["R4", "slow down", -32005, 429, "project ID request rate exceeded"],
    ["R4", "slow down", -32005, 429, "daily request count exceeded, request rate limited"],
    ["R5", "slow down", -32007, 200, "25/second request limit reached - see billing"],
    ["R6", "slow down", -32090, 429, "call rate limit exhausted, retry in 10s"],
    ["R7", "denied", -32000, 200, "Unauthorized: You must authenticate your request"],
    ["R7", "denied", -32600, 200, "Must be authenticated!"],
    ["R8", "shrink", -32600, 200, "batch too large"],
    ["R9", "shrink", -32003, 200, "response too large"],
    ["R10", "shrink", -32000, 200, "batch limit 100 exceeded"],
    ["R11", "shrink", -32007, 200, "Request is too big"],
    ["R11", "shrink", -32011, 200, "The batch response was too large"],
    ["R12", "shrink", -32005, 200, "Batch size limit exceeded"],
    ["R13", "shrink", -32005, 200, "Number of requests exceeds max batch size"],
    ["R14", "retry", -32009, 200, "Server is busy, try again later"],
    ["R14", "retry", 3, 200, "Unknown block"],
    ["R14", "retry", -32602, 200, "cannot query unfinalized data"],
    ["R15", "unsupported", -32001, 403, "rpc method is not whitelisted"],
    ["R15", "unsupported", -32601, 200, "Method not found"],
    ["R16", "pruned", 4444, 200, "pruned history unavailable"],
    ["R16", "pruned", -32001, 200, "Receipt not available"],
    ["R1", "shrink", undefined, 413, "<html>"],
    ["R1", "denied", undefined, 402, ""],
    ["R1", "retry", -32011, 503, "no backend is currently healthy"],
    ["R1", "retry", 12345, 200, "something new"],
  ])("%s: %s on %s (%s) %s", (_, hint, code, status, message) => {
    expect(classify({ error: { code, message }, status, method: "eth_getBlockReceipts" }).hint).toBe(hint);
  });

  test("R17: a hint is read from the header, the data or the message, and rubbish is no hint", () => {
    const hint = (retryAfter?: string, error = {}) => classify({ error, status: 429, retryAfter, method: "" }).waitMs;
    expect([
      hint("3"),
      hint(undefined, { data: { rate: { backoff_seconds: 2 } } }),
      hint(undefined, { message: "retry in 10m0s" }),
    ]).toEqual([3000, 2000, 600_000]);
    expect(hint(new Date(Date.now() + 3_600_000).toUTCString())).toBeGreaterThan(3_000_000);
    for (const rubbish of ["0", "soon", "-1", "Mon, 01 Jan 2001 00:00:00 GMT"]) expect(hint(rubbish)).toBeUndefined();
  });
});

describe("one retry policy", () => {
  const tooLarge = { code: -32600, message: "batch too large" };

  test.each<[string, Hooks["intercept"]]>([
    ["R18: replies in another order", (body, response) => send(response, resultsOf(body).reverse())],
    [
      "R18: a reply for another block",
      atFirst(2, (body, response) =>
        send(
          response,
          resultsOf(body).map((entry, at, all) => ({ ...entry, result: all[at % 2]!.result })),
        ),
      ),
    ],
    ["R19: a short reply", (body, response) => Array.isArray(body) && send(response, resultsOf(body).slice(1))],
    [
      "R8: one error with the first id",
      (body, response) => body.length > 7 && send(response, [{ id: 0, error: tooLarge }]),
    ],
    [
      "R10, R20: one error with no id",
      (body, response) => body.length > 7 && send(response, { id: null, error: tooLarge }),
    ],
    [
      "R21: no batches at all",
      (body, response) => Array.isArray(body) && send(response, { id: null, error: tooLarge }),
    ],
    [
      "R9: errors past a size",
      (body, response) =>
        send(
          response,
          resultsOf(body).map((entry) =>
            entry.id < 5 ? entry : { id: entry.id, error: { code: -32003, message: "response too large" } },
          ),
        ),
    ],
    [
      "R5: an error with no envelope",
      atFirst(1, (_, response) => send(response, { code: -32007, message: "15/second request limit reached" })),
    ],
    [
      "R22: HTML and an empty body",
      atFirst(4, (body, response) => send(response, body.length % 4 ? "" : "<html>Bad gateway</html>")),
    ],
    [
      "R22: a proxy that always cuts long replies",
      (body, response) => body.length > 4 && send(response, JSON.stringify(resultsOf(body)).slice(0, -9)),
    ],
    ["R22: compressed rubbish", atFirst(1, (_, response) => Boolean(response.end(gzipSync("[]"))))],
    ["a reset", atFirst(3, (_, response) => Boolean(response.destroy()))],
  ])("%s", async (_, intercept) => {
    expect(await (await client([{ intercept }])).hashes()).toEqual(HASHES);
  });

  test("R17: it waits as long as a 503 asks, up to a minute", async () => {
    const { hashes, waits } = await client([
      {
        intercept: atFirst(2, (_, response) =>
          send(response, "", 503, { "retry-after": waits.length ? "86400" : "7" }),
        ),
      },
    ]);
    await hashes();
    expect(waits).toEqual([7000, 60_000]);
  });

  test("R17: a pause ends on shutdown", async () => {
    const { hashes, stop } = await client([
      {
        intercept: (_, response) =>
          setImmediate(() => stop.abort()) && send(response, "", 429, { "retry-after": "3600" }),
      },
    ]);
    await expect(hashes()).rejects.toThrow(/abort/i);
  });

  test("R23, R24: null and empty answers are asked again, and only those", async () => {
    const spoiled = new Set();
    const tamper = ({ method, params }, result) =>
      Number(params[0]) !== 7 || spoiled.has(method) ? result : spoiled.add(method) && null;
    const { hashes, servers } = await client([{ tamper }]);
    expect(await hashes()).toEqual(HASHES);
    expect(servers[0]!.calls).toEqual({ eth_getBlockByNumber: 31, eth_getBlockReceipts: 31 });
  });

  test("R27, R28: without eth_getBlockReceipts, which is asked by number, receipts come one by one", async () => {
    const tamper = ({ method, params }) => {
      if (method === "eth_getBlockReceipts") throw { code: params[0].length === 66 ? -32602 : -32601, message: "no" };
    };
    const { hashes, servers } = await client([{ tamper }]);
    expect(await hashes()).toEqual(HASHES);
    expect(servers[0]!.calls.eth_getTransactionReceipt).toBe(chain.blocks.flatMap(({ receipts }) => receipts).length);
  });

  test("R29: traces come from either tracer, are paired by position, must cover each transaction, and spare block 0", async () => {
    let isShort = true;
    const intercept = (call, response) => {
      if (call.method !== "debug_traceBlockByNumber") return false;
      const frames = chain.blocks[Number(call.params[0])]!.block.transactions.map(({ from }) => ({
        result: { type: "CALL", from },
      }));
      if (isShort && frames.pop()) isShort = false;
      return send(
        response,
        Number(call.params[0]) ? { id: 0, result: frames } : { id: 0, error: { message: "genesis is not traceable" } },
      );
    };
    const { blocks } = await (await client([{ intercept }], { traces: true })).node.blocks([0, ...NUMBERS]);
    const owners = (rows) => rows.map((row) => [row.transaction_hash, row.from_addr]);
    for (const block of blocks) expect(owners(block.traces)).toEqual(owners(block.transactions));
    await expect((await client([{}], { traces: true })).hashes()).rejects.toThrow(
      /neither trace_block nor debug_traceBlockByNumber.*traces: false/,
    );
  });

  test("it gives up after its patience, also on a height that never comes (C10)", async () => {
    await expect(
      (await client([{ intercept: (_, response) => send(response, "", 500) }], { patienceMs: 50 })).hashes(),
    ).rejects.toThrow(/Gave up.*HTTP 500/);
    await expect((await client([{}], { patienceMs: 50 })).hashes([31])).rejects.toThrow(/Gave up.*block 31/);
  });

  test.each([
    null,
    { code: -32000, message: "finalized block not found" },
    { code: -32602, message: "invalid argument 0: hex string without 0x prefix" },
  ])("C7: without the tag (%j) it asks for confirmations, and never takes latest", async (outcome) => {
    const { node } = await client([
      { tamper: ({ params }) => (params[0] === "finalized" ? outcome && Promise.reject(outcome) : undefined) },
    ]);
    await expect(requireSafe(node, "finalized")).rejects.toThrow(/no "finalized" block.*--finality 64/);
    expect((await requireSafe(node, 4)).number).toBe(26);
  });

  test("R30: a key that the node repeats is scrubbed", async () => {
    const intercept = (_, response) =>
      send(response, `key s3cr3tKEY1 and Q%2Bs3cr3t or Q+s3cr3t for ${response.req.url} is refused`, 401);
    const failure = await (await client([{ intercept }], { path: "/v2/s3cr3tKEY1?token=Q%2Bs3cr3t" }))
      .hashes()
      .catch((error) => error);
    expect(failure.message).toMatch(/127\.0\.0\.1:\d+ fails .*HTTP 401/);
    expect(failure.stack).not.toContain("s3cr3t");
  });

  test("fuzz: whatever the first reply holds, the blocks are right or the error is varve's own", async () => {
    const entry = fc.record(
      { id: fc.oneof(fc.nat(3), fc.jsonValue()), result: fc.jsonValue(), error: fc.jsonValue({ maxDepth: 1 }) },
      { requiredKeys: [] },
    );
    let first: unknown[] = [];
    const { servers } = await client([
      { intercept: (_, response) => first.length > 0 && send(response, JSON.stringify(first.pop())) },
    ]);
    const property = fc.asyncProperty(
      fc.oneof(fc.jsonValue(), entry, fc.array(entry, { maxLength: 4 })),
      async (body) => {
        first = [body];
        const rpc = new Rpc(
          { urls: [servers[0]!.url], patienceMs: 60_000 },
          { signal: new AbortController().signal, warn() {}, sleep: async () => {} },
        );
        const { blocks } = await new ChainNode(rpc, { chainId: chain.chainId })
          .blocks([1, 2])
          .finally(() => rpc.close());
        expect(blocks.map(({ header }) => header.block_hash)).toEqual(HASHES.slice(0, 2));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe("fail-over", () => {
  const dropsLogs = {
    tamper: ({ method }, result) =>
      void (method === "eth_getBlockReceipts" && result.find(({ logs }) => logs.length)?.logs.pop()),
  };

  test("an endpoint that serves a bad block is set aside and named", async () => {
    const { hashes, warnings, servers } = await client([dropsLogs, {}]);
    expect(await hashes()).toEqual(HASHES);
    expect(warnings.join()).toMatch(
      new RegExp(`${new URL(servers[0]!.url).host} is set aside: block \\d+.*receipts root`),
    );
    const before = { ...servers[0]!.calls };
    await hashes();
    expect(servers[0]!.calls).toEqual(before);
  });

  test("V11: with no other endpoint, a block that fails on every attempt stops it", async () => {
    await expect((await client([dropsLogs])).hashes()).rejects.toThrow(
      /On every attempt.*receipts_root[\s\S]*checks: \{ from_block/,
    );
  });

  test("an endpoint without eth_getLogs gives way to one that has it", async () => {
    const tamper = ({ method }) =>
      method === "eth_getLogs" ? Promise.reject({ code: -32601, message: "no" }) : undefined;
    const { node } = await client([{ tamper }, {}]);
    const found = [];
    for await (const logs of new LogSearch(node).find({ from: 0, to: 30 }, chain.tokens)) found.push(...logs);
    const logs = chain.blocks.flatMap(({ receipts }) => receipts.flatMap((receipt) => receipt.logs));
    expect(found).toHaveLength(logs.filter(({ address }) => chain.tokens.includes(address)).length);
  });

  test("a spare on another chain is never used", async () => {
    const intercept = atFirst(6, (_, response) => send(response, "", 502));
    const { hashes, warnings, servers } = await client([{ intercept }, {}], {
      chains: [chain, new Chain({ chainId: 5 }).mine(30)],
    });
    expect(await hashes()).toEqual(HASHES);
    expect(warnings.join()).toContain("it serves chain 5, not 31339");
    expect(Object.keys(servers[1]!.calls)).toEqual(["eth_chainId"]);
  });
});
