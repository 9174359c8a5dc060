// A change of the files' layout, as a later release might make it.
import { DuckDBInstance } from "@duckdb/node-api";
import { beforeAll, expect, test } from "vitest";
import { Catalog } from "../lib/catalog/catalog.ts";
import { digest } from "../lib/digest.ts";
import { LAKE_FORMAT } from "../lib/lake/format.ts";
import { defaultSettings } from "../lib/lake/settings.ts";
import { publishedFiles, start, statusOf, until } from "./support/cli.ts";
import { askClickHouse, describeWithClickHouse } from "./support/clickhouse.ts";
import { nodeOf } from "./support/project.ts";
import { ALL_QUESTIONS, protocolChain, protocolProject } from "./support/protocol.ts";
import { patched } from "./support/release.ts";

/** For each format, a hash of the layouts of the built-in tables. */
const PINNED = { 2: "9c7c6676bd1aa57b" };

test("the layouts are those of the lake's format", () => {
  const { tables } = new Catalog(1, { ...defaultSettings(1), traces: true });
  expect(
    digest([...tables].flatMap(([, { dataset, layout }]) => (dataset ? layout : []))),
    "An older release would take the new files for old ones, and write them back. Add a migration to lib/lake/format.ts, and pin the new hash under its format.",
  ).toBe(PINNED[LAKE_FORMAT]);
});

const chain = protocolChain().mine(41);
const [mixed, fresh] = [protocolProject("all"), protocolProject("all")];
let url: string;

beforeAll(async () => {
  ({ url } = await nodeOf(chain));
  // It has no twins and no tails, and keeps one kind of number as text.
  const older = patched({
    "schemas/dataset.js": [
      ['uint64: "UBIGINT"', 'uint64: "VARCHAR"'],
      ["twin: true", "twin: false"],
      ["tail: true", "tail: false"],
    ],
  });
  await older.varve(["backfill", "--rpc", url, "--blocks", "0:30"], mixed.cwd);
  await Promise.all([mixed, fresh].map((project) => project.varve("backfill", "--rpc", url, "--blocks", "0:34")));
});

const TWINS = "SELECT count(*) AS n, min(value_f64) AS least, max(value_f64) AS most FROM raw_transactions";

test("query, find and the DuckDB catalog read old and new files alike", async () => {
  expect(publishedFiles(mixed.lake)).not.toEqual(publishedFiles(fresh.lake));
  expect(await mixed.ask(ALL_QUESTIONS)).toEqual(await fresh.ask(ALL_QUESTIONS));
  const [{ hash }] = chain.blocks[1].block.transactions;
  expect((await mixed.varve("find", hash)).stdout).toBe((await fresh.varve("find", hash)).stdout);

  const connection = await (
    await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" })
  ).connect();
  const answers = [];
  for (const project of [mixed, fresh]) {
    await connection.run((await project.varve("catalog", "--for", "duckdb")).stdout);
    answers.push((await connection.runAndReadAll("FROM raw_transactions ORDER BY ALL")).getRowObjectsJson());
  }
  expect(answers[0].length).toBeGreaterThan(50);
  expect(answers[0]).toEqual(answers[1]);
});

describeWithClickHouse("ClickHouse", () => {
  test("reads old and new files alike, and has a manifest row for each quiet table", async () => {
    const questions = [
      TWINS,
      "SELECT sum(nonce) AS nonces FROM raw_transactions",
      "SELECT count(*) AS n FROM warehouse_manifest WHERE dataset = 'decoded_quiet_transfer' AND row_count = 0",
      "SELECT count(*) AS n FROM warehouse_loads WHERE dataset = 'decoded_token_transfer'",
    ];
    const [ofMixed, ofFresh] = await Promise.all(
      [mixed, fresh].map(async ({ varve }) =>
        askClickHouse((await varve("catalog", "--for", "clickhouse")).stdout, questions),
      ),
    );
    expect(ofMixed).toEqual(ofFresh);
    expect(ofMixed.slice(2).map(([{ n }]) => Number(n))).toEqual([8, 8]);
  });
});

test("varve build rewrites them beside a live writer, and goes on after it was killed", async () => {
  const [project, whole] = [mixed.copy(), fresh.copy()];
  const outdated = async () => /(\d+) dates? to rewrite/.exec((await project.varve("build", "--dry-run")).stdout)?.[1];
  expect(await outdated()).toBe("7");
  const live = start(["run", "--rpc", url, "--from", 34, "--poll", 20], { cwd: project.cwd });
  await project.varve("build", "--dates", "2024-01-02:+2");
  expect(await outdated()).toBe("5");

  const before = publishedFiles(project.lake);
  const first = "raw_transactions/chain_id=31339/dt=2024-01-01/000000000000.parquet";
  const killed = start(["build"], { cwd: project.cwd });
  await until(() => publishedFiles(project.lake)[first] !== before[first]);
  await killed.kill();
  await project.varve("build");
  await until(async () => (await statusOf(project.lake)).lake_height === chain.head);
  await live.kill("SIGTERM");
  await live.succeeds();

  await whole.varve("backfill", "--rpc", url, "--blocks", ":");
  expect(await outdated()).toBeUndefined();
  expect(publishedFiles(project.lake)).toEqual(publishedFiles(whole.lake));
  await project.varve("verify", "--rebuild");
});
