// What a released commit wrote must open, whole, in this one.
import { describe, expect, test } from "vitest";
import { kafkaFlags, publishedFiles, statusOf } from "./support/cli.ts";
import { describeWith, freshDatabase } from "./support/needs.ts";
import { nodeOf } from "./support/project.ts";
import { ALL_QUESTIONS, protocolChain, protocolProject, QUESTIONS, together } from "./support/protocol.ts";
import { hasCommit, RELEASES, release } from "./support/release.ts";
import { sql } from "./support/sql.ts";

/** The answers that no release has changed. The others describe the lake, and its tables and their versions differ. */
const KEPT = together([
  ...QUESTIONS.filter((question) => !/warehouse_|ez_/.test(question)),
  "SELECT * EXCLUDE (_inserted_timestamp, history_from) FROM ez_monthly_activity ORDER BY ALL",
]);
const TABLES = [
  "(SELECT dataset, dt, row_count, checksum, decoder_version, status FROM warehouse_manifest)",
  ...[
    "served_blocks",
    "served_transfers",
    "served_events",
    "served_children",
    "token_balances",
    "served_daily_metrics",
  ],
];
const dump = (db: string) => Promise.all(TABLES.map((table) => sql(db, `SELECT t::text FROM ${table} t ORDER BY 1`)));

for (const commit of RELEASES) {
  if (!hasCommit(commit)) process.stderr.write(`Skipped: the upgrade from ${commit}, which this clone lacks.\n`);

  describe.skipIf(!hasCommit(commit))(`from ${commit}`, { timeout: 300_000 }, () => {
    test.each(["all", "contracts"])(
      "a lake of scope %s reads the same, and is rewritten with no node",
      async (scope) => {
        const old = release(commit);
        const node = await nodeOf(protocolChain().mine(22));
        const [upgraded, fresh] = [protocolProject(scope), protocolProject(scope)];
        const fill = ["backfill", "--rpc", node.url, "--blocks", "0:22"];
        await Promise.all([old.varve(fill, upgraded.cwd), fresh.varve(...fill)]);
        const answers = JSON.parse((await old.varve(["query", "--format", "json", KEPT], upgraded.cwd)).stdout);
        expect(answers[0].q2.length).toBeGreaterThan(2);
        expect(await fresh.ask(KEPT)).toEqual(answers);
        expect(await upgraded.ask(KEPT)).toEqual(answers);

        await upgraded.varve("verify", "--rebuild");
        const { findings } = await statusOf(upgraded.lake);
        expect(findings).toContainEqual(expect.objectContaining({ command: "varve build" }));

        await node.close();
        await upgraded.varve("build");
        expect(publishedFiles(upgraded.lake)).toEqual(publishedFiles(fresh.lake));
        expect(await upgraded.ask(ALL_QUESTIONS)).toEqual(await fresh.ask(ALL_QUESTIONS));
        expect((await statusOf(upgraded.lake)).findings).toEqual((await statusOf(fresh.lake)).findings);
        await upgraded.varve("verify", "--rebuild");

        const refused = old.start(["build"], upgraded.cwd);
        expect([await refused.exited, refused.stderr]).toEqual([1, expect.stringContaining("Upgrade varve")]);
      },
    );

    describeWith(["kafka", "postgres"], "a deployment", () => {
      test("goes on from the topics, the database and the lake that it left", async () => {
        const chain = protocolChain().mine(14);
        const node = await nodeOf(chain);
        const deploy = async () => {
          const [project, db] = [protocolProject("all"), await freshDatabase()];
          const flags = ["--rpc", node.url, "--db", db, ...kafkaFlags()];
          return { project, db, run: () => ["run", "--serve", "--from", 0, "--until", chain.head, ...flags], flags };
        };
        const [upgraded, fresh] = [await deploy(), await deploy()];
        await release(commit).varve(upgraded.run(), upgraded.project.cwd);

        chain.mine(11).finalize();
        const { stderr } = await upgraded.project.varve(...upgraded.run());
        // The served tier is derived, and its tables have changed.
        expect(stderr).toMatch(/rebuil/);
        await upgraded.project.varve("build", ...upgraded.flags);
        await fresh.project.varve(...fresh.run());
        for (const { project, flags } of [upgraded, fresh])
          await project.varve("project", "--until", chain.head, ...flags);
        expect(publishedFiles(upgraded.project.lake)).toEqual(publishedFiles(fresh.project.lake));
        expect(await dump(upgraded.db)).toEqual(await dump(fresh.db));

        const replayed = protocolProject("all");
        await replayed.varve("replay", "--from-offset", 0, ...upgraded.flags.slice(0, 2), ...upgraded.flags.slice(4));
        expect(publishedFiles(replayed.lake)).toEqual(publishedFiles(fresh.project.lake));
      });
    });
  });
}
