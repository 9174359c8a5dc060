// Balances and cohorts on partial history, in the lake and in the served tier.
import { Interface } from "ethers";
import { describe, expect, test } from "vitest";
import { Chain, transferLog } from "./support/chain.ts";
import { folder, statusOf } from "./support/cli.ts";
import { askClickHouse, describeWithClickHouse } from "./support/clickhouse.ts";
import { describeWith, freshDatabase } from "./support/needs.ts";
import { nodeOf, projectAt, ZERO } from "./support/project.ts";
import { sql } from "./support/sql.ts";

const [TOKEN, LATE, WRAPPER, A, B] = ["11", "22", "33", "aa", "bb"].map((byte) => `0x${byte.repeat(20)}`);
const WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2";
const wraps = new Interface(["event Deposit(address indexed, uint256)"]);
const wrapsAndPays = (address: string) => [
  { address, ...wraps.encodeEventLog("Deposit", [A, 100]) },
  transferLog(address, A, B, 40),
];
/** Two blocks on the first of January, February, March and April; the last stays open. */
const planted = {
  1: [[transferLog(TOKEN, ZERO, A, 10)]],
  3: [[transferLog(TOKEN, ZERO, B, 100)], wrapsAndPays(WRAPPER), wrapsAndPays(WETH)],
  4: [[transferLog(LATE, ZERO, A, 7)], [transferLog(WRAPPER, ZERO, A, 50)]],
  5: [[transferLog(TOKEN, B, A, 40)]],
};
const newChain = (chainId = 31339) =>
  new Chain({
    chainId,
    transactions: 0,
    timestampOf: (number) => Date.UTC(2024, number >> 1) / 1000 + number,
    logsOf: (number) => planted[number],
  }).mine(6);

async function lakeOf(entry: string, ranges: string[], chain = newChain()) {
  const node = await nodeOf(chain);
  const project = projectAt(folder({ "varve.yaml": `chains: { ${entry} }` }));
  const fill = (range: string) => project.varve("backfill", "--rpc", node.url, "--blocks", range);
  for (const range of ranges) await fill(range);
  const balances = async (token: string, dt = "2024-03-01") =>
    (
      await project.ask(
        `SELECT balance, net_flow, unknown_because FROM ez_daily_balances WHERE contract = '${token}' AND dt = '${dt}' ORDER BY holder`,
      )
    ).map(Object.values);
  const notes = async () => (await statusOf(project.lake)).findings.map(({ text }) => text).join("\n");
  return { ...project, node, fill, balances, notes };
}

const KNOWN = [
  [50, 50, null],
  [60, 60, null],
];
const NO_START = "its start is not in the lake";
const MONTHLY =
  "SELECT month, active_addresses, new_addresses, is_complete, history_from FROM ez_monthly_activity WHERE contract = 'token' ORDER BY month";

describe.concurrent("in the lake", () => {
  test("after a gap, balances and new addresses are null until it is filled", async () => {
    const lake = await lakeOf(`contracts: { token: ${TOKEN} }`, ["0:2", "4:7"]);
    const gap = "blocks are missing or not decoded";
    expect(await lake.balances(TOKEN, "2024-01-01")).toEqual([[10, 10, null]]);
    expect(await lake.balances(TOKEN)).toEqual([
      [null, 50, gap],
      [null, -40, gap],
    ]);
    expect((await lake.ask(MONTHLY)).map(Object.values)).toEqual([
      ["2024-01-01", 1, 1, true, "2024-01-01"],
      ["2024-03-01", 2, null, false, "2024-01-01"],
    ]);
    expect(await lake.notes()).toContain("After a gap, balances and new addresses are null");
    await lake.fill("2:4");
    expect(await lake.balances(TOKEN)).toEqual(KNOWN);
    expect((await lake.ask(MONTHLY)).at(-1)).toMatchObject({ new_addresses: 0, is_complete: true });
    expect(await lake.notes()).not.toContain("null");
  });

  test("a late start gives null, but for a token of which the node or the user says that it began later", async () => {
    const lake = await lakeOf(`contracts: { token: ${TOKEN}, late: ${LATE} }`, ["4:7"]);
    expect(await lake.balances(TOKEN)).toEqual([
      [null, 40, NO_START],
      [null, -40, NO_START],
    ]);
    expect(await lake.balances(LATE)).toEqual([[7, 7, null]]);
    expect(await lake.notes()).toMatch(/Balances of token and other tokens are null.*deployed_at/);

    const unlisted = await lakeOf("scope: all", ["4:7"]);
    expect(await unlisted.balances(LATE)).toEqual([[null, 7, NO_START]]);
    unlisted.write(
      "varve.yaml",
      `chains: { contracts: { late: { address: ${LATE}, deployed_at: 4 }, token: { address: ${TOKEN}, deployed_at: 6 } } }`,
    );
    await unlisted.varve("build");
    expect(await unlisted.balances(LATE)).toEqual([[7, 7, null]]);
    expect((await unlisted.balances(TOKEN))[0]).toEqual([null, 40, NO_START]);
  });

  test("a from_block after the token's start gives null, and its month is not complete", async () => {
    const lake = await lakeOf(`scope: contracts, contracts: { token: { address: ${TOKEN}, from_block: 3 } }`, ["0:7"]);
    expect(await lake.balances(TOKEN)).toEqual([
      [null, 40, NO_START],
      [null, 60, NO_START],
    ]);
    expect((await lake.ask(MONTHLY)).map(Object.values)).toEqual([
      ["2024-02-01", 1, 1, false, "2024-02-01"],
      ["2024-03-01", 2, 1, true, "2024-02-01"],
    ]);
  });

  test("a token that was created in the lake's blocks has its start", async () => {
    const chain = new Chain({ seed: 4, blocksPerDay: 100, transactions: 9 }).mine(9);
    const { contractAddress } = chain.blocks
      .slice(2)
      .flatMap(({ receipts }) => receipts)
      .find((each) => each.contractAddress && each.status === "0x1");
    const mint = new Chain({
      seed: 4,
      blocksPerDay: 100,
      transactions: 9,
      logsOf: (number) => (number === 10 ? [[transferLog(contractAddress, ZERO, A, 5)]] : []),
    }).mine(10);
    const lake = await lakeOf("scope: all", ["2:11"], mint);
    expect(await lake.balances(contractAddress, "2024-01-01")).toEqual([[5, 5, null]]);
  });

  test("a wrapper that is not marked gives null, even once its holder is above zero; a preset knows its own", async () => {
    const lake = await lakeOf("scope: all", ["0:7"], newChain(1));
    expect(await lake.balances(WRAPPER)).toEqual([
      [null, 10, "a holder is below zero"],
      [null, 40, "a holder is below zero"],
    ]);
    expect(await lake.balances(WETH)).toEqual([
      [60, 60, null],
      [40, 40, null],
    ]);
    await lake.varve("verify");
  });
});

describeWithClickHouse("ClickHouse", () => {
  test("gives the same months after a gap, and with dates pending", async () => {
    const lake = await lakeOf(
      `scope: contracts, contracts: { token: { address: ${TOKEN}, from_block: 1 }, late: { address: ${LATE}, deployed_at: 4 } }`,
      ["0:2", "4:7"],
    );
    const all =
      "SELECT month, contract, new_addresses, returning_senders, is_complete, history_from FROM ez_monthly_activity ORDER BY month, contract";
    const asText = (rows) => rows.map((row) => Object.values(row).map(String));
    for (const contracts of [undefined, `{ token: { address: ${TOKEN}, from_block: 1 }, other: ${A} }`]) {
      if (contracts) lake.write("varve.yaml", `chains: { contracts: ${contracts} }`);
      await lake.varve("build");
      const [rows] = await askClickHouse((await lake.varve("catalog", "--for", "clickhouse")).stdout, [all]);
      expect(rows.length).toBeGreaterThan(3);
      expect(asText(rows)).toEqual(asText(await lake.ask(all)));
    }
  });
});

describeWith(["postgres"], "in the served tier", () => {
  async function served(lake) {
    const db = await freshDatabase();
    const project = () => lake.varve("project", "--db", db);
    await project();
    const rows = "SELECT balance::int, net_flow::int FROM token_balances WHERE contract = $1 ORDER BY holder";
    return { db, project, balances: async (token: string) => (await sql(db, rows, [token])).map(Object.values) };
  }

  test.concurrent("a gap, a late start and a holder below zero give null", async () => {
    const lake = await lakeOf(`contracts: { late: { address: ${LATE}, deployed_at: 4 } }`, ["0:2", "4:7"]);
    const tier = await served(lake);
    expect(await tier.balances(TOKEN)).toEqual([
      [null, 50],
      [null, -40],
    ]);
    expect(await tier.balances(LATE)).toEqual([[7, 7]]);
    await lake.fill("2:4");
    await tier.project();
    expect(await tier.balances(TOKEN)).toEqual([
      [50, 50],
      [60, 60],
    ]);
    expect(await tier.balances(WRAPPER)).toEqual([
      [null, 10],
      [null, 40],
    ]);
    expect(JSON.stringify((await statusOf(lake.lake, ["--db", tier.db])).findings)).toMatch(
      new RegExp(`${WRAPPER}.*below zero`),
    );
  });

  test.concurrent("a first contract leaves the other tokens' balances, and a setting narrows them", async () => {
    const lake = await lakeOf("scope: all", ["0:7"]);
    const tier = await served(lake);
    lake.write("varve.yaml", `chains: { contracts: { late: ${LATE} } }`);
    await lake.varve("build");
    await tier.project();
    expect(await tier.balances(TOKEN)).toEqual([
      [50, 50],
      [60, 60],
    ]);
    lake.write("varve.yaml", `served: { balances: contracts }\nchains: { contracts: { late: ${LATE} } }`);
    await tier.project();
    expect([await tier.balances(TOKEN), await tier.balances(LATE)]).toEqual([[], [[7, 7]]]);
    expect((await statusOf(lake.lake, ["--db", tier.db])).complete).toBe(true);
  });

  test.concurrent("undoing the block in which a holder went below zero makes the balances known again", async () => {
    const overdrawn = { 1: [[transferLog(TOKEN, ZERO, A, 10)]], 5: [[transferLog(TOKEN, B, A, 1)]] };
    const lake = await lakeOf(
      "scope: all",
      ["0:5"],
      new Chain({ transactions: 0, logsOf: (number) => overdrawn[number] }).mine(6),
    );
    const tier = await served(lake);
    await lake.fill("5:7");
    await tier.project();
    expect(await tier.balances(TOKEN)).toEqual([
      [null, 11],
      [null, -1],
    ]);
    await lake.varve("rewind", "--to-block", 4, "--yes", "--db", tier.db);
    expect(await tier.balances(TOKEN)).toEqual([[10, 10]]);
  });
});

test("only a frame that moves wei counts as moved", async () => {
  const node = await nodeOf(newChain());
  const frame = (type: string, value: number, more = {}) => ({ type, from: A, to: B, value: `0x${value}`, ...more });
  const reverted = frame("CALL", 4, { error: "execution reverted", calls: [frame("CALL", 5)] });
  const calls = [
    frame("DELEGATECALL", 1),
    frame("CALLCODE", 2),
    frame("CREATE", 3),
    reverted,
    frame("SELFDESTRUCT", 6),
  ];
  node.intercept = ({ id, method }, response) =>
    method === "debug_traceBlockByNumber" &&
    Boolean(response.end(JSON.stringify({ id, result: [{ result: frame("CALL", 1, { calls }) }] })));
  const project = projectAt(folder({ "varve.yaml": "chains: { traces: true }" }));
  await project.varve("backfill", "--rpc", node.url, "--blocks", "1:2");
  const rows = await project.ask("SELECT moved::INT AS moved FROM fact_traces ORDER BY trace_index");
  expect(rows.map(({ moved }) => moved)).toEqual([1, 0, 0, 3, 0, 0, 6]);
});
