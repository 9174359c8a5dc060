// The built-in models and views, against plain counts over the simulated chain's receipts.
import { id } from "ethers";
import { beforeAll, expect, test } from "vitest";
import { Chain, transferLog } from "./support/chain.ts";
import { folder } from "./support/cli.ts";
import { dateOf, feeOf, nodeOf, projectAt, transfersIn, ZERO } from "./support/project.ts";

const [REGISTRY, COIN, ALICE, BOB] = ["aa", "bb", "cc", "dd"].map((byte) => `0x${byte.repeat(20)}`);
const ping = { address: REGISTRY, topics: [id("Ping()")], data: "0x" };
/** Two blocks on each of these dates. Those between them have none, and the last stays open. */
const DATES = ["01-30", "01-31", "02-01", "02-02", "02-29", "03-01", "03-02"].map((day) => `2024-${day}`);
const planted = {
  1: [[transferLog(COIN, ZERO, ALICE, 500), ping, ping]],
  2: [[transferLog(COIN, ALICE, ALICE, 1), transferLog(COIN, ALICE, REGISTRY, 100)]],
  6: [[transferLog(COIN, ALICE, BOB, 400)], [ping]],
  10: [[transferLog(COIN, BOB, ZERO, 150)]],
};
const chain = new Chain({
  timestampOf: (number) => Date.parse(DATES[number >> 1]) / 1000 + (number % 2) * 86_399,
  logsOf: (number) => planted[number],
}).mine(12);
const NAMES = { coin: [COIN], registry: [REGISTRY], tokens: chain.tokens };
const project = projectAt(
  folder({
    "varve.yaml": `chains:
  - contracts:
      coin: { address: ${COIN}, symbol: C, decimals: 2 }
      registry: ${REGISTRY}
      tokens: [${chain.tokens}]`,
  }),
);
const receipts = chain.blocks.flatMap(({ block, receipts }) =>
  receipts.map((each) => ({ ...each, dt: dateOf(block) })),
);
const on = (period: string) => receipts.filter(({ dt }) => dt.startsWith(period) && dt < DATES.at(-1));
const sidesOf = (transfers) => new Set(transfers.flatMap(({ from, to }) => [from, to]).filter((side) => side !== ZERO));
const feesOf = (some) => `${some.reduce((sum, receipt) => sum + feeOf(receipt), 0n)}`;
const MONTHS = "SELECT DISTINCT month, is_complete, history_from FROM ez_monthly_activity ORDER BY month";
let beforeLateDate: unknown[];

beforeAll(async () => {
  const { url } = await nodeOf(chain);
  await project.varve("backfill", "--rpc", url, "--blocks", "4:13");
  beforeLateDate = await project.ask(
    "SELECT month, new_addresses, history_from FROM ez_monthly_activity WHERE contract = 'coin' ORDER BY month",
  );
  await project.varve("backfill", "--rpc", url, "--blocks", "0:4");
});

test("monthly figures equal a plain count, for each address and each name, token or not", async () => {
  const logged = receipts.flatMap(({ logs }) => logs.map(({ address }) => [address, [address]]));
  const expected = [];
  for (const [contract, addresses] of Object.entries({ ...Object.fromEntries(logged), ...NAMES })) {
    const seen = new Set();
    for (const month of ["2024-01", "2024-02", "2024-03"]) {
      const own = on(month).filter(({ logs }) => logs.some(({ address }) => addresses.includes(address)));
      const active = [...sidesOf(transfersIn(own).filter(({ token }) => addresses.includes(token)))];
      const returning = active.filter((address) => seen.has(address)).length;
      const senders = new Set(own.map(({ from }) => from)).size;
      if (own.length > 0)
        expected.push(
          [contract, `${month}-01`, active.length, active.length - returning, returning, senders, feesOf(own)].join(),
        );
      for (const address of active) seen.add(address);
    }
  }
  const rows = await project.ask(
    "SELECT contract, month, active_addresses, new_addresses, returning_addresses, senders, fees FROM ez_monthly_activity",
  );
  expect(rows.map((row) => Object.values(row).join()).sort()).toEqual(expected.sort());
});

test("a month is complete only with all its days, and a late date changes who is new", async () => {
  expect(await project.ask(MONTHS)).toEqual([
    { month: "2024-01-01", is_complete: false, history_from: "2024-01-30" },
    { month: "2024-02-01", is_complete: true, history_from: "2024-01-30" },
    { month: "2024-03-01", is_complete: false, history_from: "2024-01-30" },
  ]);
  expect(beforeLateDate[0]).toEqual({ month: "2024-02-01", new_addresses: 2, history_from: "2024-02-01" });
  expect(
    await project.ask("SELECT new_addresses FROM ez_monthly_activity WHERE contract = 'coin' AND month = '2024-02-01'"),
  ).toEqual([{ new_addresses: 1 }]);
});

test("daily metrics and daily active equal a plain count, on whole dates only", async () => {
  const whole = DATES.slice(0, -1);
  expect(
    await project.ask(
      `SELECT dt, transaction_count, failed_transaction_count, senders, active_addresses, fees::VARCHAR AS fees FROM curated_daily_metrics ORDER BY dt`,
    ),
  ).toEqual(
    whole.map((dt) => ({
      dt,
      transaction_count: on(dt).length,
      failed_transaction_count: on(dt).filter(({ status }) => status === "0x0").length,
      senders: new Set(on(dt).map(({ from }) => from)).size,
      active_addresses: sidesOf(transfersIn(on(dt))).size,
      fees: feesOf(on(dt)),
    })),
  );
  expect(
    (
      await project.ask(
        `SELECT dt, active_addresses, transaction_count, transfer_count FROM curated_daily_active WHERE contract = '${COIN}' ORDER BY dt`,
      )
    ).map(Object.values),
  ).toEqual([
    ["2024-01-30", 1, 1, 1],
    ["2024-01-31", 2, 1, 2],
    ["2024-02-02", 2, 1, 1],
    ["2024-03-01", 1, 1, 1],
  ]);
});

test("balances are exact, are carried over quiet dates, and end at zero", async () => {
  const rows =
    await project.ask(`SELECT holder, balance, units_f64, min(dt) AS since, max(dt) AS until FROM ez_daily_balances
    WHERE contract = '${COIN}' GROUP BY ALL ORDER BY holder, since`);
  expect(rows.map(Object.values)).toEqual([
    [REGISTRY, 100, 1, "2024-01-31", "2024-03-02"],
    [ALICE, 500, 5, "2024-01-30", "2024-01-30"],
    [ALICE, 400, 4, "2024-01-31", "2024-02-01"],
    [BOB, 400, 4, "2024-02-02", "2024-02-29"],
    [BOB, 250, 2.5, "2024-03-01", "2024-03-02"],
  ]);
  const balances = {};
  for (const { token, from, to, amount } of transfersIn(receipts).filter(({ token }) => token !== COIN)) {
    balances[token + from] = (balances[token + from] ?? 0n) - amount;
    balances[token + to] = (balances[token + to] ?? 0n) + amount;
  }
  const last = await project.ask(
    `SELECT contract || holder AS key, net_flow FROM ez_daily_balances WHERE dt = '2024-03-02' AND contract <> '${COIN}'`,
  );
  expect(Object.fromEntries(last.map(({ key, net_flow }) => [key, BigInt(net_flow)]))).toEqual(
    Object.fromEntries(Object.entries(balances).filter(([, balance]) => balance !== 0n)),
  );
});

test("known contracts count as addresses and are flagged", async () => {
  expect(
    await project.ask(
      `SELECT address, is_contract FROM ez_daily_addresses WHERE contract = '${COIN}' AND dt = '2024-01-31' AND is_active ORDER BY address`,
    ),
  ).toEqual([
    { address: REGISTRY, is_contract: true },
    { address: ALICE, is_contract: false },
  ]);
});

test("facts and dimensions have every row, each with its _inserted_timestamp, which is later for a late date", async () => {
  const expected = {
    fact_blocks: 13,
    fact_transactions: receipts.length,
    fact_events: receipts.flatMap(({ logs }) => logs).length,
    fact_traces: 0,
    ez_token_transfers: transfersIn(receipts).length,
    dim_date: 2 + 29 + 2,
  };
  const counts = Object.keys(expected).map((view) => `(SELECT count(_inserted_timestamp) FROM ${view}) AS ${view}`);
  const [row] = await project.ask(`SELECT ${counts},
    (SELECT min(_inserted_timestamp) FILTER (dt < '2024-02-01') > max(_inserted_timestamp) FILTER (dt > '2024-02-01') FROM fact_blocks) AS is_later,
    (SELECT list(dt) FROM dim_date WHERE NOT is_whole) AS open,
    (SELECT max(units_f64) FROM ez_token_transfers WHERE symbol = 'C' AND name = 'coin') AS units,
    (SELECT count(*) FROM dim_contract_metadata) AS configured`);
  expect(row).toEqual({ ...expected, is_later: true, open: ["2024-03-02"], units: 5, configured: 5 });
});
