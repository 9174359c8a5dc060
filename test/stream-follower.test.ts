// The follower and the gate as functions, on the simulated chain.
import { describe, expect, test } from "vitest";
import { requireSafe } from "../lib/chain/connect.ts";
import type { Position } from "../lib/chain/events.ts";
import { ChainNode, type Finality } from "../lib/chain/node.ts";
import { Rpc } from "../lib/rpc/client.ts";
import { follow } from "../services/follower/follow.ts";
import { gate } from "../services/gate/gate.ts";
import { Chain, quantity } from "./support/chain.ts";
import { atEnd } from "./support/cli.ts";
import { answer, serve } from "./support/node.ts";

const ref = (chain: Chain, number: number) => ({ number, hash: chain.blocks[number]!.block.hash });
const blocks = (chain: Chain, from: number, to: number) =>
  chain.blocks.slice(from, to + 1).map(({ block }) => `+${block.hash}`);
const retractions = (mined: Chain["blocks"]) => mined.map(({ block }) => `-${block.hash}`).reverse();

async function following(chain: Chain, options: { position?: Position; until?: number; finality?: Finality } = {}) {
  const server = await serve(chain);
  const hooks = { signal: new AbortController().signal, warn() {} };
  const rpc = new Rpc({ urls: [server.url], patienceMs: 60_000 }, hooks);
  atEnd(server.close);
  atEnd(() => rpc.close());
  const node = new ChainNode(rpc, { chainId: chain.chainId, traces: false });
  const { position = { first: 0, unsafe: [] }, until, finality = "finalized" } = options;
  const events = follow(node, position, { finality, until, concurrency: 4, wait: async () => {} });
  /** What the follower says until it is idle, or has ended. */
  async function said() {
    const lines: string[] = [];
    for (let step = await events.next(); step.value; step = await events.next()) {
      const event = step.value;
      if (event.kind === "block") lines.push(`+${event.block.header.block_hash}`);
      else if (event.kind === "safe") lines.push(`safe ${event.block.number}`);
      else lines.push(...event.orphans.map(({ hash }) => `-${hash}`));
    }
    return lines;
  }
  return { server, node, said };
}

describe.concurrent("the follower", () => {
  test("a node that is back on a fork above its own safe height is waited for, until it calls the fork final", async () => {
    const chain = new Chain().mine(20).finalize();
    const { said } = await following(chain);
    await said();
    const own = chain.reorg(5, 2);
    chain.finalized = 10;
    expect(await said()).toEqual([]);
    const rival = chain.restore(own);
    chain.mine(1);
    expect(await said()).toEqual(blocks(chain, 21, 21));
    chain.restore(rival);
    chain.finalize();
    await expect(said()).rejects.toThrow(/Final block 16 .*rewind --to-block 15/);
  });

  test("C1, R26: a head that goes down retracts nothing", async () => {
    const chain = new Chain().mine(8);
    const { said } = await following(chain);
    await said();
    const hidden = chain.reorg(5, 0);
    expect(await said()).toEqual([]);
    chain.restore(hidden);
    chain.mine();
    expect(await said()).toEqual(blocks(chain, 9, 9));
  });

  test.each([
    ["shorter", 1],
    ["as long", 3],
    ["longer", 6],
  ])("C2, C3: a branch that is %s replaces the tip, and the old one may return", async (_, length) => {
    const chain = new Chain().mine(8);
    const { said } = await following(chain);
    await said();
    const old = chain.reorg(3, length);
    expect(await said()).toEqual([...retractions(old), ...blocks(chain, 6, chain.head)]);
    const rival = chain.restore(old);
    expect(await said()).toEqual([...retractions(rival), ...blocks(chain, 6, 8)]);
  });

  test("C4: safeHeight never falls", async () => {
    const chain = new Chain().mine(6).finalize();
    const { said } = await following(chain);
    expect(await said()).toEqual([...blocks(chain, 0, 6), "safe 6"]);
    chain.mine().finalized = 2;
    expect(await said()).toEqual(blocks(chain, 7, 7));
  });

  test("C5: blocks that a forked backend serves by number are not called safe", async () => {
    const [chain, fork] = [new Chain().mine(10).finalize(), new Chain().mine(10)];
    fork.reorg(4);
    const { server, said } = await following(chain);
    server.tamper = (call) => (String(call.params?.[0]).startsWith("0x") ? answer(fork, call) : undefined);
    expect(await said()).toEqual(blocks(fork, 0, 10));
    server.tamper = undefined;
    expect(await said()).toEqual([...retractions(fork.blocks.slice(7)), ...blocks(chain, 7, 10), "safe 10"]);
  });

  test("C6: a conflict at a final block stops it, with both hashes and the rewind", async () => {
    const chain = new Chain().mine(8).finalize();
    const { said } = await following(chain);
    await said();
    const [dropped] = chain.reorg(3, 5);
    await expect(said()).rejects.toThrow(
      new RegExp(`6 is ${dropped!.block.hash}.*${ref(chain, 6).hash}.*rewind --to-block 5\\.`),
    );
  });

  test("C6: a chain with another genesis is not sent to rewind", async () => {
    const { server, said } = await following(new Chain().mine(8).finalize());
    await said();
    server.chain = new Chain({ seed: 2 }).mine(3);
    await expect(said()).rejects.toThrow(/no block in common/);
  });

  test("C7: with no tag nothing is safe, and confirmations are asked for", async () => {
    const chain = new Chain().mine(8).finalize();
    const [tagged, counted] = [await following(chain), await following(chain, { finality: 3 })];
    tagged.server.tamper = ({ params }) => (params?.[0] === "finalized" ? null : undefined);
    await expect(requireSafe(tagged.node, "finalized")).rejects.toThrow(/--finality 64/);
    expect(await tagged.said()).toEqual(blocks(chain, 0, 8));
    expect((await counted.said()).at(-1)).toBe("safe 5");
  });

  test("C8: a reorg may be as deep as the lag", async () => {
    const chain = new Chain({ transactions: 0 }).mine(300);
    const { said } = await following(chain);
    await said();
    const old = chain.reorg(299, 2);
    expect(await said()).toEqual([...retractions(old), ...blocks(chain, 2, 3)]);
  });

  test("R23: an announced block that the next backend lacks is asked for again", async () => {
    const chain = new Chain().mine(6);
    const { server, said } = await following(chain);
    server.tamper = ({ params }) => (params?.[0] === quantity(4) ? null : undefined);
    expect(await said()).toEqual([...blocks(chain, 0, 3), "safe 0"]);
    server.tamper = undefined;
    expect(await said()).toEqual(blocks(chain, 4, 6));
  });

  test("--until ends it also when an earlier run emitted past that block", async () => {
    const chain = new Chain({ transactions: 0 }).mine(20).finalize();
    const unsafe = [3, 4, 5, 6].map((number) => ({ ...ref(chain, number), transactions: 0, logs: 0, traces: 0 }));
    const { said } = await following(chain, { position: { first: 3, safe: ref(chain, 2), unsafe }, until: 4 });
    expect(await said()).toEqual(["safe 6"]);
  });
});

describe("the gate", () => {
  const at = (hash: string) => ({ number: Number(hash.slice(1)), hash });
  const block = (hash: string, parentHash: string) => ({ kind: "block", block: { ...at(hash), parentHash } }) as const;
  const safe = (hash: string) => ({ kind: "safe", block: at(hash) }) as const;
  const EVENTS = [
    block("a1", "a0"),
    block("a2", "a1"),
    safe("a1"),
    { kind: "reorg", ancestor: at("a1"), orphans: [at("a2")] } as const,
    block("b2", "a1"),
    block("b3", "b2"),
    block("b4", "b3"),
    safe("b3"),
  ];
  async function forwarded(events: typeof EVENTS, options = {}) {
    const hashes = [];
    async function* source() {
      yield* events;
    }
    for await (const passed of gate(source(), options)) hashes.push(passed?.hash);
    return hashes;
  }

  test("forwards what survives to be safe, after its last block and through --until", async () => {
    expect(await forwarded(EVENTS)).toEqual(["a1", "b2", "b3"]);
    expect(await forwarded(EVENTS, { last: at("b2") })).toEqual(["b3"]);
    expect(await forwarded(EVENTS, { until: 2 })).toEqual(["a1", "b2"]);
  });

  test("C6: stops at a block that contradicts its last", async () => {
    await expect(forwarded(EVENTS, { last: at("a2") })).rejects.toThrow(/rewind --to-block 1/);
    await expect(forwarded(EVENTS.slice(5), { last: at("a2") })).rejects.toThrow(/rewind --to-block 1/);
  });

  test("names a gap, and the block at which it ends", async () => {
    const found = { gap: { from: 1, to: 2 }, end: at("b2") };
    await expect(forwarded(EVENTS.slice(5), { last: at("a0") })).rejects.toMatchObject(found);
  });
});
