// Servers that stop and start under a stream. They are this file's own, so that no other test feels it.
import { expect, test } from "vitest";
import { startKafka } from "../lib/local/kafka.ts";
import { startPostgres } from "../lib/local/postgres.ts";
import { startRegistry } from "../lib/local/registry.ts";
import { atEnd, publishedFiles } from "./support/cli.ts";
import { describeWith } from "./support/needs.ts";
import { sql } from "./support/sql.ts";
import { deployment, keysOf, standing } from "./support/stream.ts";

describeWith(["kafka", "postgres"], "a stream", () => {
  test("waits out the broker and the registry, and goes on without Postgres", async () => {
    const [kafka, registry, postgres] = await Promise.all([startKafka(), startRegistry(), startPostgres()]);
    for (const server of [kafka, registry, postgres]) atEnd(server.stop);
    const world = await deployment({}, { kafka: kafka.url, registry: registry.url });
    const { chain } = world;
    const published = () => Object.keys(publishedFiles(world.lake)).filter((path) => path.startsWith("raw_blocks"));
    const mirrored = () =>
      sql(postgres.url, "SELECT to_block::int FROM warehouse_manifest WHERE dataset = 'raw_blocks' ORDER BY dt");
    chain.mine(12).finalize();
    const run = world.run("--until", 45, "--db", postgres.url);
    await world.waitFor(async () => published().length === 1 && (await mirrored()).length === 1);

    await Promise.all([postgres.halt(), registry.halt()]);
    chain.mine(10).finalize().mine(3);
    await world.waitFor(() => published().length === 2);
    await run.says(/manifest in Postgres is behind/);
    await postgres.resume();
    await world.waitFor(async () => (await mirrored()).length === 2);

    await kafka.halt();
    chain.reorg(3, 10);
    chain.finalize();
    await run.says(/is waiting, and will go on by itself\. Kafka/);
    await kafka.resume();
    await run.says(/is waiting, and will go on by itself\. The schema registry/);
    await registry.resume();
    chain.mine(13).finalize();
    await run.succeeds();

    await world.reaches("final", 45);
    await Promise.all([world.expectLake(45), world.expectFinal(45)]);
    expect(standing(await world.records("head"))).toEqual(chain.blocks.flatMap(keysOf));
    expect((await mirrored()).map(({ to_block }) => to_block)).toEqual([9, 19, 29, 39]);
  }, 400_000);
});
