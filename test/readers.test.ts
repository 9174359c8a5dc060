// Every way of reading sees what the lake holds, and says what it lacks.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { beforeAll, expect, test } from "vitest";
import { Chain, transferLog } from "./support/chain.ts";
import { ask, folder, publishedFiles, statusOf, varve } from "./support/cli.ts";
import { nodeOf, projectAt, ZERO } from "./support/project.ts";
import { protocolChain, protocolProject, protocolYaml, TOKEN, USER } from "./support/protocol.ts";

const project = protocolProject("contracts", ["token", "pool"]);
let url: string;

beforeAll(async () => {
  ({ url } = await nodeOf(protocolChain().mine(22)));
  await project.varve("backfill", "--rpc", url, "--blocks", "0:20");
});

async function askCatalog(script: string, sql: string) {
  const connection = await (
    await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" })
  ).connect();
  await connection.run(script);
  return (await connection.runAndReadAll(sql)).getRowObjectsJson();
}

const COUNTS =
  "SELECT chain_id::INT AS chain, dt::VARCHAR AS dt, count(*)::INT AS n FROM fact_events GROUP BY ALL ORDER BY ALL";

test("after a contract is added, the catalog gives the last good files, and says what is pending", async () => {
  const added = project.copy();
  added.write("varve.yaml", protocolYaml("contracts"));
  await added.varve("build");
  const { stdout, stderr } = await added.varve("catalog", "--for", "duckdb");
  expect(await askCatalog(stdout, COUNTS)).toEqual(await project.ask(COUNTS));
  for (const text of [stdout, stderr]) expect(text).toMatch(/pending or failed on 2024-01-01.*raw_blocks/);
});

test.each(["lake[1]", "l*e?", "dt=2020-01-01/chain_id=5/address=x", "it's {a\\b}"])(
  "a lake at %s is written and read as any other",
  async (name) => {
    const root = folder();
    cpSync(project.lake, join(root, "lake1"), { recursive: true });
    const lake = join(root, name);
    await varve(["backfill", "--rpc", url, "--blocks", "0:12", "--lake", lake], { cwd: project.cwd });
    const expected = (await project.ask(COUNTS)).slice(0, 3);
    expect(await ask(lake, COUNTS)).toEqual(expected);
    expect(
      await ask(lake, `SELECT count(*) AS n FROM raw_logs WHERE address = '${TOKEN}' AND dt = '2024-01-03'`),
    ).toEqual([{ n: 1 }]);
    expect(await askCatalog((await varve(["catalog", "--for", "duckdb", "--lake", lake])).stdout, COUNTS)).toEqual(
      expected,
    );
    expect(publishedFiles(project.lake)).toMatchObject(publishedFiles(lake));
    const twice =
      "WITH t AS NOT MATERIALIZED (FROM raw_blocks) SELECT (SELECT count(*) FROM t) - (SELECT count(DISTINCT block_hash) FROM t) AS copies";
    expect(await ask(lake, twice)).toEqual([{ copies: 0 }]);
    await varve(["verify", "--rebuild", "--lake", lake]);
  },
);

test("a configured name finds its contract's rows in every table and view", async () => {
  const count = (from: string) => `(SELECT count(*) FROM ${from})`;
  const [row] = await project.ask(
    `SELECT ${[
      count("ez_token_transfers WHERE contract = 'token'"),
      count("decoded_transfers t WHERE t.contract IN ('pool', 'token')"),
      count("decoded_transfers WHERE contract <> 'token'"),
      count("ez_daily_balances WHERE contract = 'token'"),
      count("ez_monthly_activity WHERE contract = 'pool'"),
    ].map((sql, at) => `${sql} AS n${at}`)}`,
  );
  // The token mints in blocks 1, 9 and 17; children in 7, 12 and 17; there are five dates in one month.
  expect(Object.values(row)).toEqual([3, 6, 3, 5, 1]);
  expect((await project.attempt("query", "FROM ez_daily_balances WHERE contract = 'tokn'")).stderr).toMatch(
    /The names are: pool, token/,
  );

  const modelled = project.copy();
  modelled.write(
    "models/own.sql",
    "-- inputs: decoded_transfers\n-- key: dt\nSELECT count(*) AS n FROM decoded_transfers WHERE contract = 'token'",
  );
  expect((await modelled.attempt("build")).stderr).toMatch(
    /own.sql:3: here contract is an address.*dim_contract_names/,
  );
});

test("status says so when the project differs from what the lake was built with", async () => {
  const changed = project.copy();
  const status = () => statusOf(changed.lake, [], { cwd: changed.cwd });
  expect((await status()).lake_complete).toBe(true);
  changed.write("varve.yaml", protocolYaml("contracts", ["token", "pool", "quiet"]));
  changed.write("models/rates.csv", "rate\n4\n");
  changed.write("models/more.sql", "-- inputs: raw_logs\n-- key: dt\nSELECT count(*) AS n FROM raw_logs");
  expect(await status()).toMatchObject({ lake_complete: false });
  expect((await status()).findings[0]).toEqual({
    level: "problem",
    text: "The lake was not built with this project's contract quiet, model more, data file rates.",
    command: "varve build",
  });
  changed.write("models/more.sql", "SELECT 1");
  expect((await status()).findings[0].text).toMatch(/refused: models\/more.sql:1/);
});

test("a genesis in 1970 adds one date, and a name counts from its from_block within a date", async () => {
  const logsOf = (number: number) => [[transferLog(TOKEN, ZERO, USER, number)]];
  const timestampOf = (number: number) => (number ? Date.UTC(2024, 0, number > 4 ? 2 : 1) / 1000 + number : 0);
  const node = await nodeOf(new Chain({ transactions: 0, timestampOf, logsOf }).mine(5));
  const own = projectAt(
    folder({ "varve.yaml": `chains: { contracts: { token: { address: "${TOKEN}", from_block: 3 } } }` }),
  );
  await own.varve("backfill", "--rpc", node.url, "--blocks", ":");
  expect((await own.ask("SELECT dt FROM dim_date ORDER BY dt")).map(({ dt }) => dt)).toEqual([
    "1970-01-01",
    "2024-01-01",
    "2024-01-02",
  ]);
  const sums =
    "SELECT sum(transfer_count) AS transfers, sum(transaction_count) AS sent FROM curated_daily_named_addresses";
  expect(await own.ask(sums)).toEqual([{ transfers: 2, sent: 2 }]);
  expect(await own.ask("SELECT DISTINCT new_addresses, history_from FROM ez_monthly_activity")).toEqual([
    { new_addresses: 1, history_from: "2024-01-01" },
  ]);
});
