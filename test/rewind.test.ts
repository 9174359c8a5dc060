// The day that finality fails.
import { expect, test } from "vitest";
import { folder, publishedFiles, varve } from "./support/cli.ts";
import { describeWith, freshDatabase } from "./support/needs.ts";
import { sql } from "./support/sql.ts";
import { deployment, repairNamedBy } from "./support/stream.ts";

type World = Awaited<ReturnType<typeof deployment>>;

/** The chain forks after block `agreed` and runs on for days. The stream is never given `--from` again. */
async function failAndMend(world: World, agreed: number, more: string[], afterRewind?: () => Promise<void>) {
  const { chain, lake } = world;
  chain.mine(25).finalize();
  await world.command("run", "--from", 0, "--until", 25, ...more).succeeds();
  const run = world.command("run", "--poll", 100, ...more);
  await run.says(/following from block 26/);
  const refused = world.command("rewind", "--to-block", agreed, "--yes");
  expect(await refused.exited).toBe(1);
  expect(refused.stderr).toMatch(/still running/);

  chain.reorg(25 - agreed, 45 - agreed);
  chain.finalize();
  // A stream that has resumed knows only its last final block, and leaves the search to rewind.
  const repair = await repairNamedBy(world.command(...(await repairNamedBy(run))));
  expect(repair).toEqual(["rewind", "--to-block", String(agreed)]);

  const before = publishedFiles(lake);
  const shown = world.command(...repair);
  await shown.succeeds();
  expect(shown.stdout).toContain(`${25 - agreed} blocks`);
  expect(publishedFiles(lake)).toEqual(before);
  await world.command(...repair, "--yes", ...more).succeeds();
  await world.expectLake(agreed);
  await afterRewind?.();

  const fresh = folder();
  await Promise.all([
    world.command("run", "--until", 45, ...more).succeeds(),
    varve(["run", "--from", 0, "--until", 45, "--rpc", world.node.url, "--lake", fresh]),
  ]);
  await world.expectLake(45);
  expect(publishedFiles(lake)).toEqual(publishedFiles(fresh));
}

test.concurrent("C6: with no broker, a rewind to a date's last block gives the lake of the new chain", async () => {
  await failAndMend(await deployment({}, null), 9, []);
}, 300_000);

describeWith(["kafka", "postgres"], "with Kafka and Postgres", () => {
  test.concurrent("C6: a rewind into a date drops both topics and the manifest's rows", async () => {
    const [world, db] = [await deployment(), await freshDatabase()];
    const ends = async () =>
      (await sql(db, "SELECT DISTINCT to_block::int FROM warehouse_manifest ORDER BY 1")).map((row) => row.to_block);
    await failAndMend(world, 14, ["--db", db], async () => expect(await ends()).toEqual([9]));
    expect(await ends()).toEqual([9, 19, 29, 39]);
    expect((await world.records("final"))[0]!.key).toContain(`/15/${world.chain.blocks[15]!.block.hash}`);
  }, 300_000);
});
