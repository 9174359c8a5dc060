// A user's own models: lineage, audits and bad input.
import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Interface } from "ethers";
import { beforeAll, describe, expect, test } from "vitest";
import { Catalog } from "../lib/catalog/catalog.ts";
import { checkCatalog } from "../lib/catalog/check.ts";
import { parseModel } from "../lib/catalog/model.ts";
import { defaultSettings } from "../lib/lake/settings.ts";
import { Chain, transferLog } from "./support/chain.ts";
import { folder, publishedFiles, ROOT, start } from "./support/cli.ts";
import type { Node } from "./support/node.ts";
import { nodeOf, projectAt, ZERO } from "./support/project.ts";

const VAULT = "0x00000000000000000000000000000000000fa017";
const USER = `0x${"ab".repeat(20)}`;
const TOKEN = 10n ** 18n;
const abi = new Interface([
  "event Deposit(address indexed, uint256)",
  "event Deposit(address indexed, uint256, uint256)",
]);
const deposit = (amount, ...fee) => [
  [
    transferLog(VAULT, ZERO, USER, amount),
    { address: VAULT, ...abi.encodeEventLog(abi.fragments[fee.length], [USER, amount, ...fee]) },
  ],
];
const planted = { 1: deposit(4n * TOKEN), 4: deposit(2n * TOKEN, 30), 5: deposit(2n * TOKEN, 12) };
const chain = new Chain({ blocksPerDay: 2, logsOf: (number) => planted[number] }).mine(6);
const model = (inputs: string, select: string, more = "") => `-- inputs: ${inputs}\n-- key: dt\n${more}${select}`;
const vault = projectAt(folder());
let node: Node;

beforeAll(async () => {
  cpSync(join(ROOT, "examples/vault"), vault.cwd, { recursive: true, filter: (path) => !path.endsWith("warehouse") });
  vault.write("models/rates.csv", "low,high\n1,9\n");
  vault.write("models/lower.sql", model("rates", "SELECT * FROM rates"));
  vault.write("models/upper.sql", model("lower", "SELECT * FROM lower"));
  node = await nodeOf(chain);
  await vault.varve("backfill", "--rpc", node.url, "--blocks", "0:6");
  node.calls = {};
});

const values = async (project, sql: string) => (await project.ask(sql)).map(Object.values);
const pendingIn = async (project) => [
  ...new Set((await project.varve("build", "--dry-run")).stdout.match(/^\w+(?= +\d{4}-)/gm)),
];

test("the vault example gives its fee revenue, and balances in USD", async () => {
  expect(
    await values(vault, "SELECT dt, deposits, deposited, fee_revenue FROM vault_daily_revenue ORDER BY dt"),
  ).toEqual([
    ["2024-01-01", 1, "4000000000000000000", 0],
    ["2024-01-02", 0, 0, 0],
    ["2024-01-03", 2, "4000000000000000000", 42],
  ]);
  expect((await values(vault, "SELECT usd_f64 FROM ez_vault_balances_usd ORDER BY dt")).flat()).toEqual([4, 4, 10]);
});

describe("lineage", () => {
  test("comments, layout and the way that a data file is saved change nothing", async () => {
    const project = vault.copy();
    project.write("models/lower.sql", `\ufeff-- Reworded.\r\n${model("rates", "SELECT *\r\n  FROM rates; -- all")}`);
    project.write("models/rates.csv", '\ufeff"Low";"High"\r\n1; 9\r\n');
    expect(await pendingIn(project)).toEqual([]);
  });

  test("a changed model rebuilds itself and its dependants, with no RPC call", async () => {
    const project = vault.copy();
    project.write("models/lower.sql", model("rates", "SELECT low + 1 AS low, high FROM rates"));
    expect(await pendingIn(project)).toEqual(["lower", "upper"]);
    await project.varve("build", "--rpc", node.url);
    expect(
      await values(
        project,
        "SELECT dataset, count(*), (SELECT min(low) FROM upper) FROM warehouse_manifest WHERE attempts > 1 AND checksum <> previous_checksum GROUP BY 1 ORDER BY 1",
      ),
    ).toEqual([
      ["lower", 3, 2],
      ["upper", 3, 2],
    ]);
    expect(node.calls).toEqual({});
  });

  test("the same values under other column names are a change, and dates not yet rebuilt can be read", async () => {
    const project = vault.copy();
    project.write("models/rates.csv", "high,other\n1,9\n");
    await project.varve("build", "--dates", "2024-01-02");
    const { stdout, stderr } = await project.varve(
      "query",
      "SELECT high, other FROM upper ORDER BY dt",
      "--format",
      "csv",
    );
    expect(stdout).toBe("high,other\n9,\n1,9\n9,\n");
    expect(stderr).toContain("upper is out of date");
  });

  test("three rebuilds give the same bytes, a query meanwhile sees old or new, and a removed model's files go", async () => {
    const project = vault.copy();
    const seen = new Set();
    for (let round = 0; round < 3; round++) {
      project.write(
        "varve.yaml",
        `models: models\nchains: { contracts: { vault: { address: ${VAULT}, wrapper: true, abi: abi/vault-v2.json } } }`,
      );
      project.write("models/lower.sql", model("rates", "SELECT high AS low, low AS high FROM rates"));
      project.write("models/extra.sql", model("raw_blocks", "SELECT count(*) AS n FROM raw_blocks"));
      const building = start(["build"], { cwd: project.cwd });
      do {
        const rows = await values(project, "SELECT lower.low, upper.low FROM lower JOIN upper USING (dt)");
        expect(rows).toHaveLength(3);
        for (const row of rows) seen.add(row.join());
      } while (building.child.exitCode === null);
      await building.succeeds();
      rmSync(join(project.cwd, "models/extra.sql"));
      for (const name of ["varve.yaml", "models/lower.sql"]) cpSync(join(vault.cwd, name), join(project.cwd, name));
      await project.varve("build");
      expect(publishedFiles(project.lake)).toEqual(publishedFiles(vault.lake));
    }
    expect(["1,1", "9,9"]).toEqual(expect.arrayContaining([...seen]));
  });
});

describe("a data file that is taken by date", () => {
  const FEED = "Day,price\n2024-01-01,1.5\n2024-01-01,2.5\n2024-01-03,7.5\n";
  const SELECT = "SELECT count(*) AS n, sum(price) AS total_f64 FROM feed";
  const attempts = (project, dataset: string) =>
    values(project, `SELECT attempts FROM warehouse_manifest WHERE dataset = '${dataset}' ORDER BY dt`);

  test("gives a model only that date's rows, and rebuilds it only where they change", async () => {
    const project = vault.copy();
    project.write("models/feed.csv", FEED);
    project.write("models/daily.sql", model("raw_blocks, Feed BY dt", SELECT));
    project.write("models/after.sql", model("daily", "SELECT n FROM daily"));
    project.write("models/whole.sql", model("feed", SELECT));
    await project.varve("build");
    expect(await values(project, "SELECT n, total_f64 FROM daily ORDER BY dt")).toEqual([
      [2, 4],
      [0, null],
      [1, 7.5],
    ]);

    const [header, ...rows] = `${FEED}2024-01-02,3.5\n2031-01-01,9.5`.split("\n");
    project.write("models/feed.csv", [header, ...rows.reverse()].join("\r\n"));
    await project.varve("build");
    expect((await values(project, "SELECT total_f64 FROM daily ORDER BY dt")).flat()).toEqual([4, 3.5, 7.5]);
    for (const dataset of ["daily", "after"]) expect((await attempts(project, dataset)).flat()).toEqual([1, 2, 1]);
    expect((await attempts(project, "whole")).flat()).toEqual([2, 2, 2]);
  });

  test.each([
    ["feed by price", FEED, "feed has no column of dates named price. Write by day."],
    ["feed by dt", "a,b\n2024-01-01,2024-01-02", "Write by a or by b."],
    ["feed by day", `${FEED},3.5`, "some rows of feed have no day"],
    ["raw_blocks by dt, feed", FEED, "has none named raw_blocks"],
  ])("is refused as %s where that has no one meaning", async (inputs, feed, message) => {
    const project = vault.copy();
    project.write("models/feed.csv", feed);
    project.write("models/daily.sql", model(inputs, "SELECT count(*) AS n FROM feed"));
    const { code, stderr } = await project.attempt("build");
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).toContain("models/daily.sql:1: ");
  });
});

test("a model that runs out of memory fails alone: the stream goes on, and more memory mends it", async () => {
  const project = vault.copy();
  rmSync(project.lake, { recursive: true });
  const rows = "range(if((SELECT min(block_number) FROM raw_blocks) = 2, 12000000, 1))";
  project.write(
    "models/greedy.sql",
    model("raw_blocks", `SELECT len(list(hash(value))) AS n FROM (SELECT unnest(${rows}) AS value)`),
  );
  project.write("models/after.sql", model("greedy", "SELECT n FROM greedy"));
  const run = await project.attempt("run", "--rpc", node.url, "--from", 0, "--until", 6, "--model-memory", "60MB");
  expect([run.code, run.stderr]).toEqual([1, expect.stringContaining("needs more than its 60 MB of memory")]);
  expect(run.stderr).toContain("--model-memory");
  expect(
    await values(project, "SELECT dataset, dt, status FROM warehouse_manifest WHERE status <> 'done' ORDER BY 1"),
  ).toEqual([
    ["after", "2024-01-02", "pending"],
    ["greedy", "2024-01-02", "failed"],
  ]);
  // A failure that lasts is tried once, though other tables stay pending.
  expect((await project.attempt("build", "--dataset", "greedy", "--model-memory", "60MB")).code).toBe(1);
  await project.varve("build");
  expect((await values(project, "SELECT n FROM after ORDER BY dt")).flat()).toEqual([1, 12_000_000, 1]);
  node.calls = {};
});

test("a failed audit names its rows, keeps the old files and holds back what depends on it", async () => {
  const project = vault.copy();
  const audit = "-- audit small: SELECT low FROM lower\n--   WHERE low > 100\n";
  project.write(
    "models/lower.sql",
    model("rates, raw_blocks", "SELECT if(max(block_number) = 3, 777, 5) AS low FROM raw_blocks", audit),
  );
  project.write("models/twice.sql", model("raw_blocks", "SELECT block_number FROM raw_blocks"));
  const spellings = "SELECT k COLLATE NOCASE AS k FROM (VALUES ('a'), ('A'), ('a'), ('A')) AS t(k)";
  project.write("models/cased.sql", `-- inputs: raw_blocks\n-- key: k\n${spellings}`);
  project.write("models/moved.sql", model("prices", "SELECT max(date) AS dt, 1 AS one FROM prices"));
  const { code, stderr } = await project.attempt("build");
  expect([code, stderr]).toEqual([1, expect.stringContaining("old files stay in place")]);
  expect(
    await values(
      project,
      "SELECT dataset, status, error FROM warehouse_manifest WHERE status <> 'done' AND dt = '2024-01-02' ORDER BY 1",
    ),
  ).toEqual([
    ["cased", "failed", expect.stringContaining("audit unique_key fails")],
    ["lower", "failed", 'models/lower.sql: audit small fails on {"low":777}'],
    ["moved", "failed", expect.stringContaining("a row has dt 2024-02-01")],
    ["twice", "failed", 'models/twice.sql: audit unique_key fails on {"dt":"2024-01-02","copies":2}'],
    ["upper", "pending", null],
  ]);
  expect((await values(project, "SELECT low FROM lower ORDER BY dt")).flat()).toEqual([5, 1, 5]);

  for (const name of ["twice", "moved", "cased"]) rmSync(join(project.cwd, `models/${name}.sql`));
  cpSync(join(vault.cwd, "models/lower.sql"), join(project.cwd, "models/lower.sql"));
  await project.varve("build");
  expect(await pendingIn(project)).toEqual([]);
  expect(publishedFiles(project.lake)).toEqual(publishedFiles(vault.lake));
});

test("a model's values are stored as they were selected", async () => {
  const project = vault.copy();
  const select = `SELECT '' AS blank, NULL::VARCHAR AS nothing, e'a\\tb\\n"' || chr(1) AS odd, ['a, b', NULL, '', 'NULL', ' ''['] AS list,
    {a: 'x}', b: 1.50} AS struct, 0.1::DOUBLE / 3 AS third_f64, TIMESTAMP '2024-01-01 01:02:03.456789' AS time, '\\x00\\xFF'::BLOB AS bytes,
    '{"a": 1}'::JSON AS json, '123456789012345678901'::BIGNUM::VARCHAR::HUGEINT * 3 // 7 AS exact, 1 AS "Odd name", 2 AS offender`;
  project.write("models/kinds.sql", model("rates", select, "-- audit none: FROM kinds WHERE offender = 3\n"));
  await project.varve("build", "--dates", "2024-01-01", "--dataset", "kinds");
  const [stored] = await project.ask("SELECT * EXCLUDE (chain_id, dt) FROM kinds");
  expect([stored]).toEqual(await project.ask(select));
  expect(stored.exact).toBe(`${(123456789012345678901n * 3n) / 7n}`);
});

describe("bad input", () => {
  test.each([
    ["SELECT 1", /m.sql:1: the header names no inputs/],
    ["-- inputs: raw_logs\nSELECT 1", /m.sql:1: the header names no key/],
    ["-- inputs: raw_logs\n-- kind: cube\nSELECT 1", /m.sql:2: kind is table or view/],
    [model("raw_log", "SELECT 1"), /m.sql:1: there is no table or model named raw_log/],
    [model("raw_logs", "SELECT 1 AS a,\n  nope\nFROM raw_logs"), /m.sql:4: .*"nope" not found/],
    [model("raw_logs", "SELECT 1 AS a\nFROM raw_logs\nWHERE WHERE"), /m.sql:5: .*syntax error/],
    [model("raw_logs", "SELECT 1 AS a\nFROM raw_blocks"), /m.sql:4: raw_blocks is not among the model's inputs/],
    [model("raw_logs", "FROM read_csv('prices.csv')"), /m.sql:3: a model reads only its inputs/],
    [model("raw_logs", "SELECT 1 AS a;\nSELECT 2"), /m.sql:3: a model is one SELECT/],
    [model("raw_logs", "SELECT 1 AS a FROM {{ ref('raw_logs') }}"), /m.sql:3: .*syntax error/],
    [model("raw_logs", "SELECT\n  now() AS a"), /m.sql:4: now gives other rows on each build/],
    [model("fact_events", "SELECT 1 AS a"), /m.sql:1: a daily table depends on its own date alone/],
    [
      model("decoded_transfers", "SELECT\n  amount / 2 AS half\nFROM decoded_transfers"),
      /m.sql:4: column half is DOUBLE.*lossy float/,
    ],
    ...["(amount * 2e0)::BIGNUM", "CAST(amount / 3 AS HUGEINT)", "sum(amount / 1e6)::DECIMAL(38,6)"].map((value) => [
      model("decoded_transfers", `SELECT\n  ${value} AS x\nFROM decoded_transfers`),
      /m.sql:4: a float is cast to a number of more than 18 digits/,
    ]),
    [model("raw_logs", "SELECT [sum(log_index)] AS sums FROM raw_logs"), /m.sql:3: column sums is HUGEINT\[\]/],
    [model("raw_logs", "SELECT 1 AS a", "-- audit x: SELECT nope FROM m\n"), /m.sql:3: .*"nope" not found/],
    ["-- inputs: raw_logs\n-- key: b\nSELECT 1 AS a", /m.sql:2: the key names b/],
    [model("other", "SELECT 1 AS a"), /m.sql:1: the models form a cycle: m -> other -> m/],
  ])("%j", async (sql, message) => {
    const check = async () => {
      const models = [parseModel("m.sql", sql), parseModel("other.sql", model("m", "SELECT 1 AS a"))];
      await checkCatalog(new Catalog(1, { ...defaultSettings(1), models }));
    };
    await expect(check()).rejects.toThrow(message);
  });

  test("a broken model stops a writer before anything is written", async () => {
    const project = projectAt(
      folder({ "varve.yaml": "models: models", "models/m.sql": model("raw_logs", "SELECT nope") }),
    );
    expect(await project.attempt("backfill", "--rpc", node.url, "--blocks", "0:6")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("models/m.sql:3:"),
    });
    expect(existsSync(join(project.lake, "_meta/chain_id=31339"))).toBe(false);
  });
});
