// Expressions on amounts, against JavaScript's own big integers.
import { DuckDBInstance } from "@duckdb/node-api";
import { id, toBeHex, zeroPadValue } from "ethers";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { Lake } from "../lib/lake/lake.ts";
import { query, queryEngine } from "../lib/query/query.ts";
import { Chain, transferLog } from "./support/chain.ts";
import { atEnd, folder, varve } from "./support/cli.ts";
import { feeOf, nodeOf, projectAt, ZERO } from "./support/project.ts";

const [COIN, NFT, USER] = ["aa", "bb", "cc"].map((byte) => `0x${byte.repeat(20)}`);
const AMOUNT = 1015557779148078162n;
const ID = 10n ** 60n + 7n;
const minted = (tokenId: bigint) => ({
  address: NFT,
  topics: [
    id("Transfer(address,address,uint256)"),
    zeroPadValue(ZERO, 32),
    zeroPadValue(USER, 32),
    toBeHex(tokenId, 32),
  ],
  data: "0x",
});
const planted = { 1: [[transferLog(COIN, ZERO, USER, AMOUNT)]], 2: [[ID - 1n, ID, ID + 1n, 10n ** 25n].map(minted)] };
const chain = new Chain({ blocksPerDay: 3, transactions: 0, logsOf: (number) => planted[number] }).mine(3);
const FEE = feeOf(chain.blocks[1].receipts[0]);
const project = projectAt(folder({ "varve.yaml": "models: models", "models/rates.csv": "rate\n3\n" }));
const JOINED = `FROM decoded_transfers JOIN decoded_transaction_fees USING (block_number) WHERE contract = '${COIN}'`;
let ask: (sql: string) => Promise<Record<string, unknown>[]>;

beforeAll(async () => {
  await project.varve("backfill", "--rpc", (await nodeOf(chain)).url, "--blocks", "0:3");
  const lake = await Lake.open(project.lake, "read");
  atEnd(() => lake.close());
  const chains = [await lake.chain(chain.chainId)];
  const newEngine = () => queryEngine(lake.workshop.scratch);
  ask = async (sql) => (await query(chains, newEngine, sql, (engine, last) => engine.rows(last))).result;
});

const resultOf = async (expression: string) =>
  (await ask(`SELECT (${expression})::VARCHAR AS value ${JOINED}`))[0].value;

test.each([
  ["amount % 10", 2n],
  ["mod(amount, 10)", 2n],
  ["amount * amount * 3 // 7", (AMOUNT * AMOUNT * 3n) / 7n],
  ["-amount // 7", -AMOUNT / 7n],
  ["abs(-amount)", AMOUNT],
  ["round(amount)", AMOUNT],
  ["amount // 0", null],
  ["amount + total_fee", AMOUNT + FEE],
  ["amount * total_fee", AMOUNT * FEE],
  ["total_fee // 7", FEE / 7n],
  ["coalesce(token_id, total_fee)", FEE],
  ["amount > total_fee", true],
  ["try_cast(amount AS DECIMAL(38,0))", AMOUNT],
  ["amount::HUGEINT", AMOUNT],
  ["CAST(amount % 2 + 1 AS UHUGEINT)", 1n],
  ["/* é */ 'é' || (amount :: numeric(38, 2))", `é${AMOUNT}.00`],
  [`try_cast(${2n ** 128n + 1n} AS BIGINT)`, null],
  ["try_cast(-amount AS UBIGINT)", null],
  ["amount::DECIMAL(38,0)::BIGNUM * amount", AMOUNT * AMOUNT],
  ["true::INTEGER + 2.5::DOUBLE::INTEGER + amount::BIGINT", AMOUNT + 3n],
  ["mul_div(amount, amount, 1e18)", (AMOUNT * AMOUNT) / 10n ** 18n],
  ["mul_div(total_fee, 3, 1000)", (FEE * 3n) / 1000n],
  ["units(amount, 18)", "1.015557779148078162"],
  ["units(-1500000, 6) = -1.5", true],
  ["units(amount, NULL)", null],
  ["typeof(amount / 2) || typeof(amount * 0.5) || typeof(amount::DOUBLE * 2)", "DOUBLEDOUBLEDOUBLE"],
])("%s is exact", async (expression, expected) => {
  expect(await resultOf(expression)).toBe(expected === null ? null : `${expected}`);
});

test.each([
  ["amount + amount::DECIMAL(38,0)", /would lose digits in a float.*x::BIGNUM/],
  ["round(amount, -3)", /would lose digits in a float/],
  ["amount = 7::DECIMAL(38,0)", /x::BIGNUM/],
  ["(-amount)::UBIGINT", /Could not convert/],
  ["mul_div(amount, 0.003, 1)", /whole numbers/],
  ["units(amount * amount * amount, 6)", /more than 20 digits/],
])("%s is refused", (expression, message) => expect(resultOf(expression)).rejects.toThrow(message));

test("a long literal matches itself alone, also in a float's notation", async () => {
  const ids = async (where: string) =>
    (await ask(`SELECT token_id FROM decoded_transfers WHERE ${where}`)).flatMap(Object.values);
  expect(await ids(`token_id = ${ID}`)).toEqual([`${ID}`]);
  expect(await ids(`token_id IN (1, ${ID + 1n}) AND '${ID}' <> 'x'`)).toEqual([`${ID + 1n}`]);
  expect(await ids("token_id = 1e25")).toEqual([`${10n ** 25n}`]);
});

test("casts are exact in a script, and beside a file of the user's", async () => {
  const script = `CREATE TABLE t AS SELECT amount::HUGEINT AS n ${JOINED}; FROM t`;
  const beside = `SELECT amount::HUGEINT * rate AS n FROM decoded_transfers, '${project.cwd}/models/rates.csv' WHERE amount > 1`;
  expect([await ask(script), await ask(beside)]).toEqual([[{ n: `${AMOUNT}` }], [{ n: `${3n * AMOUNT}` }]]);
});

test("the operators agree with big integers", async () => {
  const wide = fc.oneof(fc.bigInt(-(2n ** 256n), 2n ** 256n), fc.bigInt(-300n, 300n));
  const triples = fc.sample(fc.tuple(wide, wide, wide), { seed: 14, numRuns: 3000 });
  const rows = await ask(`SELECT a * b AS product, a // b AS quotient, a % b AS rest, mul_div(a, b, c) AS scaled
    FROM (SELECT a::BIGNUM AS a, b::BIGNUM AS b, c::BIGNUM AS c FROM (VALUES ${triples.map((each) => `('${each.join("','")}')`)}) t(a, b, c))`);
  expect(rows.map(Object.values)).toEqual(
    triples.map(([a, b, c]) => [`${a * b}`, b ? `${a / b}` : null, b ? `${a % b}` : null, c ? `${(a * b) / c}` : null]),
  );
});

test("models compute the same, and the catalog leaves out and names the views that need varve's operators", async () => {
  const own = project.copy();
  const inputs = "-- inputs: decoded_transfers, decoded_transaction_fees\n";
  const select = `SELECT amount % 10 AS rest, amount::HUGEINT + total_fee AS total, amount * 2 AS twice_f64 ${JOINED}`;
  own.write(
    "models/stored.sql",
    `${inputs}-- key: dt\n-- audit fits: FROM stored WHERE try_cast(rest AS HUGEINT) IS NULL\n${select}`,
  );
  own.write("models/ez_rest.sql", `${inputs}SELECT amount % 10 AS rest ${JOINED}`);
  own.write("models/ez_above.sql", "-- inputs: ez_rest\nFROM ez_rest");
  own.write("models/ez_mixed.sql", `${inputs}SELECT amount + total_fee AS total ${JOINED}`);
  own.write("models/ez_plain.sql", `${inputs}SELECT amount::HUGEINT AS n ${JOINED}`);
  await own.varve("build");
  expect(
    await own.ask(
      "SELECT s.rest, total::VARCHAR AS total, typeof(twice_f64) AS type, v.rest AS viewed FROM stored s, ez_above v",
    ),
  ).toEqual([{ rest: 2, total: `${AMOUNT + FEE}`, type: "DOUBLE", viewed: 2 }]);

  const { stdout, stderr } = await own.varve("catalog", "--for", "duckdb");
  expect([...stderr.matchAll(/The view (\w+) is left out/g)].map(([, name]) => name).sort()).toEqual([
    "ez_above",
    "ez_mixed",
    "ez_rest",
  ]);
  const other = await (await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" })).connect();
  await other.run(stdout);
  expect((await other.runAndReadAll("FROM ez_plain")).getRows()).toEqual([[AMOUNT]]);

  own.write("models/ez_plain.sql", `${inputs}SELECT 1,\n  amount + 1::DECIMAL(38,0) AS n ${JOINED}`);
  expect((await own.attempt("build")).stderr).toMatch(/ez_plain\.sql:3: \+ on BIGNUM and DECIMAL/);
});

test.each(["table", "json", "csv"])("times print in UTC as %s, in any zone", async (format) => {
  const sql = "SELECT to_timestamp(0) AS zoned, [to_timestamp(0)] AS listed";
  const { stdout } = await varve(["query", sql, "--format", format], { cwd: project.cwd, env: { TZ: "Asia/Tokyo" } });
  expect(stdout.match(/1970-01-01 00:00:00\+00/g)).toHaveLength(2);
});
