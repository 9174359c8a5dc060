import { DuckDBInstance } from "@duckdb/node-api";
import { getAddress, Interface, MaxUint256, MinInt256 } from "ethers";
import { beforeAll, expect, test } from "vitest";
import { BUCKET } from "../lib/local/minio.ts";
import { Chain, transferLog } from "./support/chain.ts";
import { folder, varve } from "./support/cli.ts";
import { askClickHouse, describeWithClickHouse } from "./support/clickhouse.ts";
import { describeWith, services } from "./support/needs.ts";
import { nodeOf, projectAt, transfersIn, ZERO } from "./support/project.ts";

const POOL = `0x${"ab".repeat(20)}`;
const MOVED = "event Moved(int256 change, string note)";
const NOTE = "it's a \\ note";
const chain = new Chain({
  start: "2024-01-30",
  blocksPerDay: 4,
  logsOf: (number) =>
    number === 2
      ? [
          [
            transferLog(POOL, ZERO, POOL, MaxUint256),
            { address: POOL, ...new Interface([MOVED]).encodeEventLog("Moved", [MinInt256, NOTE]) },
          ],
        ]
      : [],
}).mine(17);
/** Four whole dates; blocks 16 and 17 lie on an open one. */
const published = chain.blocks.slice(0, 16);
const project = projectAt(
  folder({
    "varve.yaml": `models: models
chains:
  - batches: { from: 0, size: 6 }
    contracts:
      pool: { address: ${POOL}, abi: pool.abi, symbol: "P'\\\\L" }
      tokens: [${chain.tokens}]`,
    "pool.abi": MOVED,
    "models/labels.csv": "address,label,since\n0xAB,one,2024-01-01",
    "models/net.sql":
      "-- inputs: decoded_pool_moved\n-- key: dt\nSELECT sum(change) AS change, [1, 2] AS list, {a: 1} AS struct FROM decoded_pool_moved",
  }),
);
let url: string;

beforeAll(async () => {
  ({ url } = await nodeOf(chain));
  await project.varve("backfill", "--rpc", url, "--blocks", "0:18");
});

const catalogFor = async (engine: string, of = project) => (await of.varve("catalog", "--for", engine)).stdout;
const asText = (rows) => rows.map((row) => Object.values(row).map(String));
const MONTHLY = `SELECT month, contract, is_name, active_addresses, new_addresses, returning_addresses, senders, new_senders,
  returning_senders, CAST(fees AS VARCHAR) AS wei, is_complete, history_from FROM ez_monthly_activity ORDER BY month, contract`;
const MANIFEST =
  "SELECT dataset, dt, from_block, to_block, row_count, checksum, status FROM warehouse_manifest ORDER BY dataset, dt";

async function duckDb(catalog: string) {
  const connection = await (
    await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" })
  ).connect();
  await connection.run(catalog);
  return async (sql: string) => asText((await connection.runAndReadAll(sql)).getRowObjectsJson());
}

test("a stock DuckDB gets every table of varve query, with its answers", async () => {
  const ask = await duckDb(await catalogFor("duckdb"));
  const names = await ask("SHOW TABLES");
  expect(names).toEqual(asText(await project.ask("SHOW TABLES")));
  for (const [name] of names) await ask(`FROM ${name}`);
  expect(await ask(MONTHLY)).toEqual(asText(await project.ask(MONTHLY)));
  expect(await ask(`SELECT amount FROM decoded_transfers WHERE contract = '${getAddress(POOL)}'`)).toEqual([
    [`${MaxUint256}`],
  ]);
  // An open date's transfers are hidden, so a balance on it would be yesterday's.
  expect(await ask("SELECT max(dt), (SELECT count(*) FROM raw_blocks) FROM ez_daily_balances")).toEqual([
    ["2024-02-02", "16"],
  ]);
});

test("a date that is pending keeps its last good file, and is named", async () => {
  const changed = project.copy();
  changed.write("models/net.sql", "-- inputs: raw_blocks\n-- key: dt\nSELECT count(*) AS blocks FROM raw_blocks");
  await changed.varve("build", "--dates", "2024-01-31");
  const ask = await duckDb(await catalogFor("duckdb", changed));
  expect(await ask("SELECT dt, blocks FROM net WHERE blocks IS NOT NULL")).toEqual([["2024-01-31", "4"]]);
  expect(await ask("SELECT count(*) FROM net")).toEqual(asText(await changed.ask("SELECT count(*) FROM net")));
  expect((await changed.varve("catalog", "--for", "duckdb")).stderr).toMatch(
    /pending or failed on 2024-01-30, 2024-02-01, 2024-02-02: net/,
  );
});

describeWithClickHouse("ClickHouse", () => {
  test("gives DuckDB's monthly answers and manifest, exact amounts, and done dates only", async () => {
    const [token] = chain.tokens;
    const names = (await project.ask("SHOW TABLES"))
      .map(({ name }) => name)
      .filter((name) => !/^(ez|fact|dim)_/.test(name));
    const [monthly, manifest, blocks, most, total, moved, net, labels, symbol] = (
      await askClickHouse(await catalogFor("clickhouse"), [
        MONTHLY,
        MANIFEST,
        "SELECT count(), max(chain_id), countIf(dt = toDate(block_timestamp)) FROM raw_blocks",
        `SELECT toString(amount), toTypeName(amount) FROM decoded_transfers WHERE contract = '${POOL}' AND dt = '2024-01-30'`,
        `SELECT toString(sum(amount)) FROM decoded_transfers WHERE contract = '${token}'`,
        "SELECT toString(change), toTypeName(change), note FROM decoded_pool_moved",
        "SELECT toString(change), list FROM net WHERE change < 0",
        "SELECT * FROM labels",
        "SELECT symbol FROM dim_contract_metadata WHERE name = 'pool'",
        ...names.map((name) => `SELECT * FROM ${name} LIMIT 1`),
      ])
    ).map(asText);
    expect(monthly).toEqual(asText(await project.ask(MONTHLY)));
    expect(monthly.some(([, , , , , returning]) => returning > 0)).toBe(true);
    expect(manifest).toEqual(asText(await project.ask(MANIFEST)));
    expect(blocks).toEqual([["16", "31339", "16"]]);
    expect(most).toEqual([[`${MaxUint256}`, "Nullable(UInt256)"]]);
    const amounts = transfersIn(published.flatMap(({ receipts }) => receipts)).filter((each) => each.token === token);
    expect(total).toEqual([[`${amounts.reduce((sum, { amount }) => sum + amount, 0n)}`]]);
    expect(moved).toEqual([[`${MinInt256}`, "Nullable(Int256)", NOTE]]);
    expect(net).toEqual([[`${MinInt256}`, "1,2"]]);
    expect(labels).toEqual([["0xab", "one", "2024-01-01"]]);
    expect(symbol).toEqual([["P'\\L"]]);
  });

  describeWith(["s3"], "on S3", () => {
    test("reads the bucket in place, with no secret in the SQL", async () => {
      const { env } = services.s3!;
      const lake = ["--lake", `s3://${BUCKET}/catalog-${Date.now()}`];
      const options = { cwd: project.cwd, env: { ...env, XDG_CACHE_HOME: folder() } };
      await varve(["backfill", "--rpc", url, "--blocks", "0:18", ...lake], options);
      const { stdout } = await varve(["catalog", "--for", "clickhouse", ...lake], options);
      expect(stdout).not.toContain(env.AWS_ACCESS_KEY_ID);
      expect(stdout).not.toContain(env.AWS_SECRET_ACCESS_KEY);
      // This test's own keys, where a server would have them in its configuration.
      const [monthly, labels] = await askClickHouse(stdout, [MONTHLY, "SELECT label FROM labels"], env);
      expect(asText(monthly)).toEqual(asText(await project.ask(MONTHLY)));
      expect(labels).toEqual([{ label: "one" }]);
    });
  });
});
