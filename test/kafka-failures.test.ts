// What can go wrong with the topics. Each case ends with the right lake, by itself or by the repair that it names.
import { expect, test } from "vitest";
import { Broker } from "../lib/topics/broker.ts";
import { Chain } from "./support/chain.ts";
import { ask, atEnd, folder, kafkaFlags, publishedFiles, start, startReplay } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";
import { allSucceed, deployment, recordsOf, repairNamedBy, standing, withAdmin } from "./support/stream.ts";

type World = Awaited<ReturnType<typeof deployment>>;

/** Does what retention does, to everything up to the middle of a block. */
async function ageOut(world: World, kind: "head" | "final", number: number) {
  const { offset } = (await world.records(kind)).find(({ key }) => key.startsWith(`block/${number}/`))!;
  const partitions = [{ partition: 0, offset: String(offset) }];
  const topic = world.topics[kind].name;
  await withAdmin(async (admin) => {
    await admin.fetchTopicOffsets(topic); // kafkajs deletes only from a topic whose metadata it has loaded.
    await admin.deleteTopicRecords({ topic, partitions });
  });
}

const ONE_LOG = { logsOf: () => [[{ address: `0x${"11".repeat(20)}`, topics: [], data: "0x" }]] };

describeWith(["kafka"], "Kafka", () => {
  test.concurrent.each([[["head"]], [["final"]], [["head", "final"]]] as const)(
    "%j deleted and made again under running stages",
    async (kinds) => {
      const world = await deployment();
      world.chain.mine(12).finalize().mine(4);
      const run = world.run("--until", 25);
      await world.reaches("final", 12);
      const topics = kinds.map((kind) => world.topics[kind].name);
      // Paused, the stages find topics of the same names, and get no error from the broker.
      run.child.kill("SIGSTOP");
      await withAdmin(async (admin) => {
        await admin.deleteTopics({ topics });
        await admin.createTopics({ waitForLeaders: false, topics: topics.map((topic) => ({ topic })) });
      });
      run.child.kill("SIGCONT");
      world.chain.mine(9).finalize();
      await run.succeeds();
      await Promise.all([world.expectLake(25), world.expectFinal(25)]);
    },
  );

  test.concurrent("offsets that age out stop the gate and the sink, until the backfills that they name", async () => {
    const world = await deployment(ONE_LOG);
    world.chain.mine(30).finalize();
    await world.run("--until", 5).succeeds();
    await allSucceed([world.follow("--until", 30), world.gate("--until", 15)]);
    await ageOut(world, "final", 9);
    await ageOut(world, "head", 20);
    const repairs = await Promise.all([world.sink("--until", 30), world.gate("--until", 30)].map(repairNamedBy));
    expect(repairs.map((args) => args.join(" "))).toEqual(["backfill --blocks 6:10", "backfill --blocks 16:21"]);
    await allSucceed(repairs.map((args) => world.command(...args, "--raw-only")));
    await world.gate("--until", 30).succeeds();
    await world.sink("--until", 18).succeeds();
    await world.sink("--until", 30).succeeds();
    await world.expectLake(30);
  });

  test.concurrent("a first gate on a head topic that has lost its start names the backfill", async () => {
    const world = await deployment(ONE_LOG);
    world.chain.mine(8).finalize();
    await world.follow("--until", 8).succeeds();
    await ageOut(world, "head", 4);
    const gate = world.gate("--until", 8);
    await gate.succeeds();
    expect(gate.stderr).toContain("varve backfill --blocks :5");
  });

  test.concurrent("a record over 1 MB", async () => {
    const log = { address: `0x${"33".repeat(20)}`, topics: [], data: `0x${"ab".repeat(600_000)}` };
    const world = await deployment({ logsOf: (number) => (number === 2 ? [[log]] : []) });
    world.chain.mine(3).finalize();
    await world.run("--until", 3).succeeds();
    await world.expectFinal(3);
    expect((await world.records("final")).some(({ value }) => value!.length > 2 ** 20)).toBe(true);
    const found = "SELECT block_number FROM raw_logs WHERE data = '0x' || repeat('ab', 600000)";
    expect(await ask(world.lake, found)).toEqual([{ block_number: 2 }]);
  });

  test.concurrent("C4: a node that restarts as another chain under the same id is refused", async () => {
    const world = await deployment();
    world.chain.mine(12).finalize();
    const run = world.run();
    await world.waitFor(() => Object.keys(publishedFiles(world.lake)).length > 0);
    world.node.chain = new Chain({ seed: "other" }).mine(3).finalize();
    expect(await run.exited, run.stderr).toBe(1);
    world.node.chain.mine(20).finalize();
    for (const stage of [run, world.run(), world.command("rewind", "--to-block", 5, "--yes")]) {
      expect(await stage.exited).toBe(1);
      expect(stage.stderr).toMatch(/^varve: .*no block in common/m);
    }
    world.node.chain = world.chain.mine(3).finalize();
    await world.run("--until", 15).succeeds();
    await Promise.all([world.expectLake(15), world.expectFinal(15)]);
  });
});

describeWith(["kafka", "shared"], "mainnet-shaped blocks", () => {
  test("C8: a reorg deeper than a transaction, onto more blocks than the gate keeps in memory", async () => {
    const [old, now] = await Promise.all([startReplay("--blocks", 220), startReplay("--blocks", 100, "--seed", 2)]);
    const [lake, kafka] = [folder(), kafkaFlags()];
    const flags = ["--from", 0, "--lake", lake, ...kafka];
    async function emitUnsafe(url: string, last: number) {
      const follower = start(["follow", "--rpc", url, "--finality", 1000, ...flags], { env: { LOG_LEVEL: "debug" } });
      await follower.says(new RegExp(`Emitted block ${last}\\.`));
      expect(await follower.kill("SIGTERM"), follower.stderr).toBe(0);
    }
    await emitUnsafe(old.url, 219);
    await emitUnsafe(now.url, 99);
    await start(["run", "--rpc", now.url, "--until", 99, "--raw-only", ...flags]).succeeds();

    const broker = new Broker({ brokers: services.kafka!, registry: services.registry!, prefix: kafka.prefix });
    atEnd(() => broker.close());
    const records = await recordsOf(broker.topicsOf(31338).head);
    const [[retracted], [held]] = [await old.call("replay_truth"), await now.call("replay_truth")];
    const tombstones = records.filter(({ value }) => value === null);
    expect(tombstones.length).toBe(retracted.blocks + retracted.transactions + retracted.logs);
    expect(tombstones.reduce((bytes, { key }) => bytes + key.length + 16, 0)).toBeGreaterThan(8 * 2 ** 20);
    expect(standing(records).length).toBe(held.blocks + held.transactions + held.logs);
    const counts = `SELECT (SELECT count(*) FROM raw_blocks) AS blocks, (SELECT count(*) FROM raw_logs) AS logs`;
    expect(await ask(lake, counts)).toEqual([{ blocks: held.blocks, logs: held.logs }]);
  }, 300_000);
});
