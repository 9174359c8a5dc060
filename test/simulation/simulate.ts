// The real stages, piped together, with every fault drawn from one seed. Only the timing of DuckDB's threads is not.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ChainNode } from "../../lib/chain/node.ts";
import { sha256OfFile } from "../../lib/files.ts";
import { ChainLake, filesOf } from "../../lib/lake/chain-lake.ts";
import { visible } from "../../lib/lake/cover.ts";
import { filledFiles } from "../../lib/lake/partitions.ts";
import { readBlocks } from "../../lib/lake/read.ts";
import { rewindLake } from "../../lib/lake/rewind.ts";
import { recordSettings } from "../../lib/lake/settings.ts";
import { BrokenLinkError, store } from "../../lib/lake/store.ts";
import type { Workshop } from "../../lib/lake/workshop.ts";
import { Writer } from "../../lib/lake/writer.ts";
import { Rpc } from "../../lib/rpc/client.ts";
import { contains } from "../../lib/spans.ts";
import { readParquet } from "../../lib/sql.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import { backfill } from "../../services/backfill/backfill.ts";
import { fetchRuns } from "../../services/backfill/fetch-runs.ts";
import { createBuilder } from "../../services/builder/builder.ts";
import type { FollowerEvent } from "../../services/follower/emitted-chain.ts";
import { follow } from "../../services/follower/follow.ts";
import { positionAfter } from "../../services/follower/start.ts";
import { WaitingRoom } from "../../services/gate/waiting-room.ts";
import { keep } from "../../services/sink/keep.ts";
import { publishedFiles } from "../support/cli.ts";
import { type Random, seeded } from "../support/random.ts";
import { Crash, type Fate, faultyStorage } from "./disk.ts";
import { type Drawn, drawSettings, expectedRows, keptBlocks } from "./model.ts";
import { GRID, isScoped, LAST_BLOCK, makeWorld, simulatedNode, type World } from "./world.ts";

const WORLDS = 6;
const tick = () => new Promise<void>(setImmediate);

export const totals = { seeds: 0, crashes: 0, reorgs: 0, rewinds: 0, changes: 0, nodeFaults: 0, rows: 0 };

interface Run {
  world: World;
  path: string;
  workshop: Workshop;
  random: Random;
  node: ReturnType<typeof simulatedNode>;
  builds: boolean;
  settings: Drawn;
}

/** P2: a consumer that applies the events holds, at each block, one unbroken chain that ends in it. */
async function* consumed(events: AsyncIterable<FollowerEvent | undefined>, world: World, first: number) {
  const held: string[] = [];
  let safe = -1;
  for await (const event of events) {
    if (event?.kind === "reorg") {
      totals.reorgs++;
      for (const orphan of event.orphans)
        assert.equal(orphan.hash, held.pop(), "P2: a retraction is not of the newest block");
      assert.ok(event.ancestor.number >= safe, "P2: a final block was retracted");
    } else if (event?.kind === "block") {
      const { block_number, block_hash, parent_hash } = event.block.header;
      assert.equal(block_number, first + held.length, "P2: a block is out of order");
      assert.equal(parent_hash, held.at(-1) ?? parent_hash, "P2: a block does not link");
      held.push(block_hash);
    } else if (event) {
      assert.ok(event.block.number > safe, "P2: safeHeight did not rise");
      safe = event.block.number;
      assert.equal(event.block.hash, world.chain.blocks[safe]!.block.hash, "P3: an orphan was called safe");
    }
    yield event;
  }
}

/** One life of one writer. Resolves to whether it got to its end. */
async function live(run: Run, role: "stream" | "backfill" | "mend" | "rewind", fate?: Omit<Fate, "onCrash">) {
  const { world, random, workshop } = run;
  const death = new AbortController();
  const storage = faultyStorage(run.path, random, fate && { ...fate, onCrash: () => death.abort(new Crash()) });
  const lake = new ChainLake(storage, workshop, world.chain.chainId);
  const hooks = { signal: death.signal, warn() {}, connect: run.node.connect, sleep: tick };
  const node = new ChainNode(new Rpc({ urls: ["http://node"], patienceMs: 60_000, chainId: lake.chainId }, hooks), {
    chainId: lake.chainId,
    traces: run.settings.traces,
  });
  // Only a build drops the rows of a removed contract, so to mend is to build, if only the raw tables.
  const builder = run.builds ? createBuilder() : role === "mend" ? createBuilder(new Set()) : undefined;
  const writer = new Writer(lake, { builder, isThorough: role === "mend" });
  try {
    await recordSettings(await lake.refresh(), run.settings);
    if (role === "rewind") {
      await rewindLake(lake, random.int(LAST_BLOCK));
      totals.rewinds++;
      return true;
    }
    await writer.start();
    if (role === "stream") {
      const position = positionAfter(lake, 0);
      const events = follow(node, position, { finality: "finalized", until: LAST_BLOCK, concurrency: 3, wait: tick });
      const final = new WaitingRoom(workshop.scratch).gate(consumed(events, world, position.first), LAST_BLOCK);
      await store(keep(final, writer), writer);
    } else {
      const [safe] = await node.headers(["finalized"]);
      const from = random.int(safe!.number + 1);
      // To mend is to do what status advises after a change of settings: a backfill of it all, and a build.
      const range =
        role === "mend" ? { from: 0, to: LAST_BLOCK } : { from, to: from + random.int(safe!.number + 1 - from) };
      await backfill(writer, {
        node,
        safe: safe!,
        range,
        concurrency: 3,
        fetch: (numbers) => fetchRuns(node, GRID, numbers),
      });
    }
    await writer.finish();
    return true;
  } catch (error) {
    if (
      !(error instanceof Crash || error instanceof BrokenLinkError || death.signal.aborted) ||
      error instanceof assert.AssertionError
    )
      throw error;
    totals.crashes++;
    return false;
  } finally {
    death.abort(new Crash());
    await writer.idle();
    storage.close();
  }
}

/** P1, P3 and P4, as a reader that opens the lake at this moment sees it. Resolves to the blocks that it sees. */
async function checkLake({ path, workshop, world, settings }: Run, readsRows: boolean) {
  const kept = new Map(keptBlocks(world.chain, settings).map((block) => [block.number, block]));
  const lake = await new ChainLake(new LocalStorage(path), workshop, world.chain.chainId).refresh();
  const seen = new Set<number>();
  for (const { day, segments } of lake.plan.dates) {
    for (const file of filesOf(day))
      assert.equal(await sha256OfFile(join(path, file.key)).catch(String), file.sha256, `P4: ${file.key}`);
    if (day.span)
      assert.equal(
        day.parts.reduce((sum, { from, to }) => sum + to - from + 1, 0),
        day.span.to - day.span.from + 1,
        "P4: a published date is not whole",
      );
    for (const segment of day.span ? visible(day, GRID) : segments) {
      assert.equal(
        segment.piece.hash,
        world.chain.blocks[segment.piece.to]?.block.hash,
        "P3: the lake holds an orphan",
      );
      for await (const { header, transactions, logs } of readsRows ? readBlocks(lake, segment) : []) {
        const receipts = kept.get(header.block_number)?.receipts ?? [];
        assert.ok(!seen.has(header.block_number), "P3: a block is there twice");
        seen.add(header.block_number);
        assert.deepEqual(
          transactions.map((row) => row.transaction_hash),
          receipts.map(({ transactionHash }) => transactionHash),
          "P1: transactions",
        );
        assert.deepEqual(
          logs.map((row) => row.data),
          receipts.flatMap((receipt) => receipt.logs.map((log: { data: string }) => log.data)),
          "P1: logs",
        );
        totals.rows += 1 + transactions.length + logs.length;
      }
    }
  }
  return seen;
}

/** P6 and P9: each published date's decoded and curated rows are the model's, and nothing is left pending. */
async function checkBuilt({ path, workshop, world, settings }: Run) {
  const lake = await new ChainLake(new LocalStorage(path), workshop, world.chain.chainId).refresh();
  for (const { dt, day, statuses } of lake.plan.dates.filter(({ day }) => day.parts.length > 0)) {
    assert.equal(statuses.counts.pending + statuses.counts.failed, 0, `P6: ${dt} is not built`);
    const blocks = keptBlocks(world.chain, settings).filter(({ number }) => contains(day.span, number));
    for (const [table, [columns, rows]] of Object.entries(
      expectedRows(blocks, settings, "raw_traces" in day.partitions),
    )) {
      const paths = filledFiles(day.partitions[table]).map(({ key }) => join(path, key));
      const found = paths.length > 0 ? await workshop.engine.rows(`SELECT ${columns} FROM ${readParquet(paths)}`) : [];
      const sorted = (all) => all.map((row) => Object.values(row).join()).sort();
      assert.deepEqual(sorted(found), sorted(rows), `P9: ${table} on ${dt}`);
    }
  }
}

const worlds = new Map<number, World>();
const references = new Map<string, Record<string, string>>();

async function inNewLake<Value>(root: string, work: (path: string) => Promise<Value>) {
  const path = mkdtempSync(join(root, "lake-"));
  return work(path).finally(() => rmSync(path, { recursive: true, force: true }));
}

/** Throws, naming the promise, if this seed breaks one. */
export async function simulate(seed: number, root: string, workshop: Workshop) {
  const random = seeded(seed);
  const worldSeed = WORLDS * Math.floor(seed / 1000) + (seed % WORLDS);
  if (worlds.size > WORLDS) worlds.clear();
  if (!worlds.has(worldSeed)) worlds.set(worldSeed, makeWorld(worldSeed));
  const world = worlds.get(worldSeed)!;
  const builds = seed % 5 > 0;
  // The last settings follow from the world, so that many seeds share one calm run to compare with.
  const scope = isScoped(worldSeed) ? "contracts" : "all";
  const settings = drawSettings(seeded(`${worldSeed} ${Math.floor(seed / 60)}`), scope);
  const setting = (path: string, faultRate: number): Run => ({
    world,
    path,
    workshop,
    random,
    builds,
    settings,
    node: simulatedNode(world, random, faultRate),
  });

  const name = JSON.stringify([worldSeed, builds, settings]);
  if (!references.has(name)) {
    const calm = (path: string) =>
      live({ ...setting(path, 0), random: seeded(0) }, "stream").then(() => publishedFiles(path));
    references.set(name, await inNewLake(root, calm));
  }

  await inNewLake(root, async (path) => {
    const run = { ...setting(path, 0.15), random: seeded(`${seed} disk`) };
    const fate = () => ({
      at: 1 + run.random.int(builds ? 150 : 45),
      kind: run.random.pick(["before", "after", "half way", "full disk"] as Fate["kind"][]),
    });
    let hasChanged = false;
    let hadTraces = false;
    for (let lives = run.random.int(3); lives > 0; lives--) {
      run.settings = run.random() < 0.4 ? drawSettings(run.random, scope) : settings;
      hasChanged ||= run.settings !== settings;
      hadTraces ||= run.settings.traces;
      const roles = (["stream", run.random.pick(["stream", "backfill"])] as const).slice(0, 1 + run.random.int(2));
      const outcomes = await Promise.allSettled(roles.map((role) => live(run, role as "stream", fate())));
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
      await checkLake(run, false);
      // One that is cut short is run again, as its message says.
      if (run.random() < 0.3)
        for (let isFirst = true; !(await live(run, "rewind", isFirst ? fate() : undefined)); ) isFirst = false;
      await checkLake(run, false);
    }
    run.settings = settings;
    assert.ok(await live(run, "stream"), "P4: the same command again did not finish");
    if (hasChanged) {
      totals.changes++;
      assert.ok(
        await live({ ...run, node: simulatedNode(world, random, 0) }, "mend"),
        "P6: the backfill did not finish",
      );
    }
    assert.equal((await checkLake(run, true)).size, keptBlocks(world.chain, settings).length, "P3: blocks are lost");
    if (builds) await checkBuilt(run);
    // Traces that were paid for stay when they are switched off.
    if (settings.traces || !hadTraces)
      assert.deepEqual(publishedFiles(path), references.get(name), "P5: the bytes differ from those of a calm run");
    const last = (await new ChainLake(new LocalStorage(path), workshop, world.chain.chainId).refresh()).days.at(-1);
    assert.deepEqual([last.dt, last.span], ["2024-01-06", undefined], "the last date should be open");
    totals.nodeFaults += run.node.faults;
  });
  totals.seeds++;
}
