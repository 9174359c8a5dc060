// Starting, stopping and replacing the stages.
import { createServer } from "node:net";
import { describe, expect, test } from "vitest";
import { Chain } from "./support/chain.ts";
import { ask, atEnd, attempt, folder, kafkaFlags, publishedFiles } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";
import { serve } from "./support/node.ts";
import { allSucceed, deployment, keysOf, standing } from "./support/stream.ts";

describeWith(["kafka"], "the stages", () => {
  test.concurrent("start in any order, and know an --until that an earlier run passed", async () => {
    const world = await deployment();
    world.chain.mine(25).finalize();
    const sink = world.sink("--until", 25);
    await sink.says(/waits for the first block/);
    await world.follow("--until", 25).succeeds();
    await allSucceed([world.gate("--until", 25), sink]);
    const files = publishedFiles(world.lake);
    world.chain.mine(5).finalize();
    await allSucceed([world.follow("--until", 20), world.gate("--until", 25), world.sink("--until", 20)]);
    expect(publishedFiles(world.lake)).toEqual(files);
    await Promise.all([world.expectFinal(25), world.expectLake(25)]);
  });

  test.concurrent("C4: a second follower fences the first, and retracts what that one had emitted", async () => {
    const world = await deployment();
    world.chain.mine(5).finalize().mine(4);
    const first = world.follow();
    await world.reaches("head", 5, "safe");
    world.chain.finalized = 1;
    const second = world.follow("--until", 12);
    expect(await first.exited, first.stderr).toBe(3);
    expect(first.stderr).toMatch(/^varve: Fenced from/m);
    world.chain.reorg(3, 6);
    world.chain.finalize();
    await second.succeeds();
    const records = await world.records("head");
    expect(standing(records)).toEqual(world.chain.blocks.flatMap(keysOf));
    expect(records.flatMap(({ key }) => /^safe\/(\d+)/.exec(key)?.[1] ?? [])).toEqual(["5", "12"]);
  });

  test.concurrent("serve several chains, and one that fails stops no other", async () => {
    const nodes = await Promise.all([41, 42].map((chainId) => serve(new Chain({ chainId }).mine(5).finalize())));
    for (const node of nodes) atEnd(node.close);
    const entries = [
      ...nodes.map(({ url, chain }) => ({ id: chain.chainId, rpc: url })),
      { id: 43, rpc: nodes[0]!.url },
    ];
    const cwd = folder({ "varve.yaml": JSON.stringify({ chains: entries }) });
    const { code, stderr } = await attempt(["run", "--from", 0, "--until", 5, "--raw-only", ...kafkaFlags()], { cwd });
    expect(code, stderr).not.toBe(0);
    expect(stderr).toMatch(/Chain 43 has stopped; the others go on/);
    expect(
      await ask(`${cwd}/warehouse`, "SELECT chain_id, count(*) AS blocks FROM raw_blocks GROUP BY 1 ORDER BY 1"),
    ).toEqual([41, 42].map((chain_id) => ({ chain_id, blocks: 6 })));
  });

  test.concurrent("flush at SIGINT and SIGTERM, and exit 0", async () => {
    const world = await deployment();
    world.chain.mine(14).finalize();
    const stages = [world.follow(), world.gate(), world.sink()];
    // The blocks came in one transaction, so a sink that has published the first date has read the rest.
    await world.reaches("final", 14);
    await world.waitFor(() => Object.keys(publishedFiles(world.lake)).length > 0);
    for (const [at, stage] of stages.entries()) stage.kill(at === 1 ? "SIGINT" : "SIGTERM");
    await allSucceed(stages);
    await world.expectLake(14);
  });

  test.concurrent.each(["follow", "gate", "sink"] as const)("a paused %s that wakes does no harm", async (role) => {
    const world = await deployment();
    world.chain.mine(12).finalize().mine(3);
    const stages = { follow: world.follow(), gate: world.gate("--until", 35), sink: world.sink("--until", 35) };
    const published = () => Object.keys(publishedFiles(world.lake)).filter((path) => path.startsWith("raw_blocks"));
    await world.waitFor(() => published().length === 1);
    stages[role].child.kill("SIGSTOP");
    const successor = world[role]("--until", 35);
    world.chain.reorg(3, 13);
    world.chain.finalize();
    await world.waitFor(() => published().length === 2);
    stages[role].child.kill("SIGCONT");
    if (role === "follow") expect(await stages.follow.exited, stages.follow.stderr).toBe(3);
    world.chain.mine(10).finalize();
    await allSucceed([successor, stages.gate, stages.sink]);
    await stages.follow.kill();
    await Promise.all([world.expectFinal(35), world.expectLake(35)]);
    expect(standing(await world.records("head"))).toEqual(world.chain.blocks.flatMap(keysOf));
  });
});

describe.concurrent("with no broker", () => {
  test("SIGINT flushes, and the same command resumes", async () => {
    const world = await deployment({}, null);
    world.chain.mine(10).finalize();
    const run = world.run();
    await world.waitFor(() => Object.keys(publishedFiles(world.lake)).length > 0);
    expect(await run.kill("SIGINT"), run.stderr).toBe(0);
    await world.expectLake(10);
    world.chain.mine(3).finalize();
    const again = world.run("--until", 13);
    await again.succeeds();
    expect(again.stderr).toMatch(/following from block 11/);
  });
});

describeWith(["kafka"], "a service that cannot be reached at start", () => {
  const SECRET = "planted-5ecret";
  const SASL = { KAFKA_SASL_USERNAME: "user", KAFKA_SASL_PASSWORD: SECRET };
  test.concurrent.each([
    ["gate", /KAFKA_BROKERS/, (at: string) => ["--kafka", at, "--registry", services.registry!], SASL],
    ["sink", /SCHEMA_REGISTRY_URL/, (at: string) => [...kafkaFlags(), "--registry", `http://u:${SECRET}@${at}`], {}],
    ["sink", /DATABASE_URL/, (at: string) => [...kafkaFlags(), "--db", `postgres://u:${SECRET}@${at}/db`], {}],
  ])("stops %s with one message that names %s", async (stage, setting, flagsFor, env) => {
    const server = createServer((socket) => socket.destroy());
    await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
    atEnd(() => server.close());
    const flags = flagsFor(`127.0.0.1:${(server.address() as { port: number }).port}`);
    const { code, stdout, stderr } = await attempt([stage, "--chain", 1, "--lake", folder(), ...flags], { env });
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toMatch(/^varve: [^\n]+\n$/);
    expect(stderr).toMatch(setting);
    expect(stderr).not.toContain(SECRET);
  });
});
