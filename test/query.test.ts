import { readFileSync } from "node:fs";
import { join } from "node:path";
import { getAddress, MaxUint256 } from "ethers";
import { beforeAll, expect, test } from "vitest";
import { essenceOf, statementsIn } from "../lib/sql.ts";
import { Chain } from "./support/chain.ts";
import { attempt, folder, start } from "./support/cli.ts";
import { nodeOf, projectAt, transfersIn } from "./support/project.ts";

/** Three whole dates of two parts each, and an open one. */
const chain = new Chain({ blocksPerDay: 10 }).mine(32);
const project = projectAt(folder({ "grid.yaml": "chains: { batches: { from: 0, size: 5 } }" }));

beforeAll(async () => {
  await project.varve("backfill", "--config", "grid.yaml", "--rpc", (await nodeOf(chain)).url, "--blocks", "0:33");
  await project.varve(
    "backfill",
    "--rpc",
    (await nodeOf(new Chain({ chainId: 777, blocksPerDay: 2 }).mine(2))).url,
    "--blocks",
    "0:2",
  );
});

test.each([
  ["raw_blocks", 35, "5 of 5 partitions, 8 of 8 files"],
  ["raw_blocks WHERE chain_id = 777", 2, "1 of 5 partitions, 1 of 8"],
  ["raw_blocks WHERE dt = '2024-01-02'", 10, "1 of 5 partitions, 2 of 8"],
  ["fact_blocks WHERE dt >= DATE '2024-01-01' + 2", 13, "2 of 5 partitions, 3 of 8"],
  ["raw_blocks WHERE block_number BETWEEN 14 AND 15", 2, "1 of 5 partitions, 2 of 8"],
  ["raw_blocks WHERE block_number IN (4, 31)", 2, "2 of 5 partitions, 2 of 8"],
  ["raw_blocks WHERE dt = '2030-01-01'", 0, "0 of 5 partitions, 0 of 8"],
  ["raw_blocks WHERE dt = '2024-01-02' OR block_number = 25", 11, "5 of 5"],
  ["raw_blocks a JOIN raw_blocks b ON a.parent_hash = b.block_hash WHERE a.dt = '2024-01-02'", 10, "5 of 5"],
  [
    "(SELECT dt, lag(block_number) OVER (ORDER BY block_number) AS p FROM raw_blocks) WHERE dt = '2024-01-02' AND p > 0",
    10,
    "5 of 5",
  ],
])("pruning keeps every row of %s", async (from, count, read) => {
  const { stdout, stderr } = await project.varve(
    "query",
    `SELECT count(*) AS count FROM ${from}`,
    "--explain",
    "--format",
    "json",
  );
  expect(JSON.parse(stdout)).toEqual([{ count }]);
  expect(stderr).toContain(`raw_blocks: read ${read}`);
});

test("a checksummed address matches, and a sum past 128 bits is exact", async () => {
  const [token] = chain.tokens;
  const transfers = transfersIn(chain.blocks.flatMap(({ receipts }) => receipts)).filter(
    (each) => each.token === token,
  );
  expect(
    await project.ask(
      `SELECT sum(amount) AS sum FROM decoded_transfers WHERE chain_id = 31339 AND contract = '${getAddress(token)}'`,
    ),
  ).toEqual([{ sum: `${transfers.reduce((sum, { amount }) => sum + amount, 0n)}` }]);
});

const VALUES = `SELECT 7 AS small, 9007199254740993 AS big, '${MaxUint256}'::BIGNUM AS most, sum(9007199254740993) AS total,
  '007' AS text, '=1+1' AS formula, -5 AS negative, NULL AS nothing, 'a,"b"' || chr(27) AS odd`;
const EXACT = {
  small: 7,
  big: "9007199254740993",
  most: `${MaxUint256}`,
  total: "9007199254740993",
  text: "007",
  formula: "=1+1",
  negative: -5,
  nothing: null,
  odd: 'a,"b"\x1b',
};

test("json and parquet keep integers exact, and text as text", async () => {
  expect(await project.ask(VALUES)).toEqual([EXACT]);
  await project.varve("query", VALUES, "--format", "parquet", "--output", "out.parquet");
  expect(await project.ask(`FROM '${join(project.cwd, "out.parquet")}'`)).toEqual([EXACT]);
});

test("csv holds no formula", async () => {
  await project.varve("query", VALUES, "--format", "csv", "--output", "out.csv");
  expect(readFileSync(join(project.cwd, "out.csv"), "utf8")).toBe(
    `${Object.keys(EXACT)}\n7,9007199254740993,${MaxUint256},9007199254740993,007,"'=1+1",-5,,"a,""b""\x1b"\n`.replace(
      `"'=1+1"`,
      "'=1+1",
    ),
  );
});

test("a table lets no control character reach the terminal, and a plan keeps its lines", async () => {
  const { stdout } = await project.varve("query", VALUES);
  expect(stdout.split("\n")[2].trim().split(/ +/)).toEqual([
    ...Object.values(EXACT).slice(0, -2).map(String),
    "NULL",
    'a,"b"\\u001b',
  ]);
  expect((await project.varve("query", "EXPLAIN SELECT 1")).stdout).toMatch(/^│ +PROJECTION +│$/m);
});

test("several statements come from stdin", async () => {
  const running = start(["query", "-", "--format", "csv"], { cwd: project.cwd });
  running.child.stdin.end(
    "\ufeff-- it's a comment;\r\nCREATE MACRO f() AS $$a;--b$$;\r\nSELECT f() AS f, count(*) AS n FROM RAW_BLOCKS;\r\n",
  );
  await running.succeeds();
  expect(running.stdout).toBe("f,n\na;--b,35\n");
});

test("every kind of quoted text is left as it is", () => {
  const statement = String.raw`SELECT 'it''s;  --', E'\';  --', $x$ ';  -- $x$ AS "a;  --"`;
  expect(statementsIn(`${statement}; /* ; */`)).toEqual([statement]);
  expect(essenceOf(`-- note\n${statement} ;\n;`)).toBe(statement);
});

test.each([
  ["SELECT nope FROM raw_blocks", 2, /"nope" not found[\s\S]*LINE 1: SELECT nope FROM/],
  ["FROM raw_block", 2, /raw_block does not exist[\s\S]*SHOW TABLES/],
  ["SELECT 1 +", 2, /syntax error at end of input/],
  [" ; ", 2, /The query is empty/],
  ["SELECT if(range = 9000, error('late'), range) FROM range(10000)", 1, /late/],
])("%s fails with its cause and prints no row", async (sql, code, message) => {
  expect(await project.attempt("query", sql, "--format", "json")).toEqual({
    code,
    stdout: "",
    stderr: expect.stringMatching(message),
  });
});

test("a lake with no data is not taken for one with no rows", async () => {
  expect(await attempt(["query", "FROM raw_blocks"], { cwd: folder() })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("holds no data"),
  });
});
