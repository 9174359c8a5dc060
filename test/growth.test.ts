// Work is counted, never timed: statements, bytes written, and the heap after a collection.
import { hash } from "node:crypto";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { zeroPadValue } from "ethers";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { parseAbi, parseEvent } from "../lib/abi/load.ts";
import { Engine } from "../lib/lake/engine.ts";
import { Lake } from "../lib/lake/lake.ts";
import { recordSettings } from "../lib/lake/settings.ts";
import { store } from "../lib/lake/store.ts";
import { Writer } from "../lib/lake/writer.ts";
import { objectsOf } from "../lib/query/output.ts";
import { query, queryEngine } from "../lib/query/query.ts";
import { lakeReport } from "../lib/status/lake-report.ts";
import { LocalStorage } from "../lib/storage/local.ts";
import { rawBlocks, rawTransactions } from "../schemas/raw.ts";
import { createBuilder } from "../services/builder/builder.ts";
import { calendarOf } from "../services/console/calendar.ts";
import { keep } from "../services/sink/keep.ts";
import { TRANSFER } from "./support/chain.ts";
import { atEnd, folder } from "./support/cli.ts";

afterEach(() => vi.restoreAllMocks());

const address = (...words) => `0x${hash("sha1", words.join())}`;
const word = (hex: string) => zeroPadValue(hex, 32);
const times = (count: number, make) => Array.from({ length: count }, (_, at) => make(at));
const BLANKS = { int: 0, timestamp: 0, bool: false, hex: "0x", json: "[]" };
const blankRow = ({ columns }) =>
  Object.fromEntries(
    Object.entries(columns).map(([name, { kind, nullable }]) => [name, nullable ? null : (BLANKS[kind] ?? "0")]),
  );

const names = ["Transfer", "Approval", "Mint", "Burn", "Sync"];
const events = parseAbi(
  names.map((name) => `event ${name}(address indexed a, address indexed b, uint256 c)`).join("\n"),
  "",
);
const contractAt = (at: number) => ({
  name: `c${at}`,
  addresses: [address(at)],
  fromBlock: 0,
  abis: [{ events, fromBlock: 0 }],
});
const CREATED = parseEvent("event Created(address indexed child)", "");
const POOL = {
  ...contractAt(-1),
  name: "pool",
  addresses: [],
  factory: { addresses: [address("factory")], event: CREATED, parameter: 0 },
};

const TRANSFER_LOG = {
  address: address(0),
  topic0: TRANSFER,
  topic1: word("0x01"),
  topic2: word("0x02"),
  data: word("0x03"),
};
const birthOf = (child: string) => ({
  address: address("factory"),
  topic0: CREATED.topic0,
  topic1: word(child),
  topic2: null,
  data: "0x",
});

/** One block a date, with one transaction. Nothing here is proved. */
function blockOf(block_number: number, logs: object[]) {
  const place = {
    block_number,
    block_hash: word(address("block", block_number)),
    block_timestamp: 1_704_067_200 + block_number * 86_400,
  };
  const own = { ...place, transaction_index: 0, transaction_hash: place.block_hash };
  const counts = { transaction_count: 1, log_count: logs.length };
  return {
    header: { ...blankRow(rawBlocks), ...place, ...counts, parent_hash: word(address("block", block_number - 1)) },
    transactions: [{ ...blankRow(rawTransactions), ...own, from_addr: address("user"), status: 1 }],
    logs: logs.map((log, log_index) => ({ ...own, ...log, log_index, topic3: null })),
    traces: [],
  };
}

async function lakeWith(settings: object, location = folder()) {
  const opened = await Lake.open(location, "write");
  atEnd(() => opened.close());
  const lake = await opened.chain(1);
  await recordSettings(lake, settings);
  const writer = await new Writer(lake, { builder: createBuilder() }).start();
  /** Each date is finished before the next begins, so that the work does not depend on timing. */
  async function add(dates: number, logs: object[] = [TRANSFER_LOG]) {
    for (let left = dates; left > 0; left--) {
      const block = blockOf((lake.plan.held.at(-1)?.to ?? -1) + 1, logs);
      await store(keep([block], writer), writer);
      await writer.finish();
    }
  }
  const ask = async (sql: string) =>
    (await query([lake], () => queryEngine(lake.workshop.scratch), sql, objectsOf)).result;
  return { lake, add, ask, location };
}

/** The statements that `work` runs with the length of their text, and the records and files that it writes. */
async function workOf(work: () => Promise<unknown>) {
  const [rows, copy, use] = ["rows", "copy", "use"].map((name) => vi.spyOn(Engine.prototype, name));
  const [create, upload] = ["create", "upload"].map((name) => vi.spyOn(LocalStorage.prototype, name));
  await work();
  const lengthOf = (calls, at: number) => calls.reduce((sum, call) => sum + call[at].length, 0);
  const counted = {
    statements: use.mock.calls.length,
    sqlBytes: lengthOf([...rows.mock.calls, ...copy.mock.calls], 0),
    records: create.mock.calls.length,
    recordBytes: lengthOf(create.mock.calls, 1),
    files: upload.mock.calls.length,
  };
  vi.restoreAllMocks();
  return counted;
}

function expectLevel(large: object, small: object) {
  expect(small.statements + small.records).toBeGreaterThan(0);
  for (const [name, amount] of Object.entries(large)) expect(amount, name).toBeLessThanOrEqual(1.15 * small[name]);
}

test.each(["all", "contracts"])(
  "with scope %s, a date and a query cost the same for 2,000 contracts as for one",
  async (scope) => {
    const [one, many] = await Promise.all(
      [1, 2000].map((count) => lakeWith({ scope, contracts: times(count, contractAt) })),
    );
    for (const { add } of [one, many]) await add(2);
    expectLevel(await workOf(() => many.add(2)), await workOf(() => one.add(2)));
    const sql = "SELECT count(*) AS n FROM decoded_c0_transfer WHERE dt > '2024-01-01'";
    expect(await many.ask(sql)).toEqual([{ n: 3 }]);
    expectLevel(await workOf(() => many.ask(sql)), await workOf(() => one.ask(sql)));
    expect((await workOf(() => many.ask("SHOW TABLES"))).statements).toBe(1);

    const { done } = lakeReport(many.lake).partitions;
    expect(done - lakeReport(one.lake).partitions.done).toBe(3 * 1999 * 5);
    expect(await many.ask("SELECT count(*) AS n FROM warehouse_manifest WHERE status = 'done'")).toEqual([{ n: done }]);
    expect(JSON.stringify(calendarOf(many.lake, null).datasets)).toBe(
      JSON.stringify(calendarOf(one.lake, null).datasets.filter(({ name }) => !/c0_(?!transfer)/.test(name))),
    );
  },
);

test("a date on which no contract logs runs no statement, and gets the rows of the first such date", async () => {
  const { add, ask } = await lakeWith({ scope: "contracts", contracts: [contractAt(0)] });
  await add(2, []);
  expect(await workOf(() => add(2, []))).toMatchObject({ statements: 0, files: 2 });
  await add(2);
  const metrics = await ask("SELECT dt, block_count, transfer_count FROM curated_daily_metrics ORDER BY dt");
  expect(metrics.map(Object.values)).toEqual([0, 0, 0, 0, 1].map((n, at) => [`2024-01-0${at + 1}`, n, n]));
});

test("a block may create 200,000 children, and the next child costs what it does after 1,000", async () => {
  const [few, many] = await Promise.all(
    [0, 1].map(() => lakeWith({ scope: "contracts", contracts: [contractAt(0), POOL] })),
  );
  await few.add(
    1,
    times(1000, (at) => birthOf(address("child", at))),
  );
  await many.add(
    1,
    times(200_000, (at) => birthOf(address("child", at))),
  );
  const late = (at: number) => [birthOf(address("late", at)), { ...TRANSFER_LOG, address: address("child", 999) }];
  for (const { add } of [few, many]) await add(2, late(0));
  expectLevel(await workOf(() => many.add(1, late(1))), await workOf(() => few.add(1, late(1))));
  const counts =
    "SELECT (SELECT count(*) FROM dim_contract_names) AS names, (SELECT count(*) FROM decoded_pool_transfer) AS logs";
  expect(await many.ask(counts)).toEqual([{ names: 200_003, logs: 3 }]);
  expect(await many.ask("SELECT DISTINCT name FROM curated_daily_named_addresses")).toEqual([{ name: "pool" }]);
});

test("a date costs the same after 150 as after 3, and leaves only its record in memory", async () => {
  setFlagsFromString("--expose-gc");
  const heapBytes = () => {
    runInNewContext("gc")();
    return process.memoryUsage().heapUsed;
  };
  const { lake, add } = await lakeWith({ contracts: [contractAt(0)] });
  await add(3);
  const early = await workOf(() => add(1));
  await add(46);
  const before = heapBytes();
  await add(100);
  expect((heapBytes() - before) / 100).toBeLessThan(30_000);
  expectLevel(await workOf(() => add(1)), early);
  const cached = "SELECT count(*)::INTEGER AS files FROM duckdb_external_file_cache()";
  expect(await lake.workshop.engine.rows(cached)).toEqual([{ files: 0 }]);
  expect(await lake.workshop.models.run(0, (engine) => engine.rows(cached))).toEqual([{ files: 0 }]);
});

test("writers that add children and rewind in any order agree with a plain list", async () => {
  const step = fc.record({
    writer: fc.nat(1),
    from: fc.nat(3000),
    count: fc.constantFrom(1, 5, 1200),
    rewinds: fc.constantFrom(false, false, false, true),
  });
  const check = async (steps) => {
    const first = await lakeWith({});
    const lakes = [first.lake, (await lakeWith({}, first.location)).lake];
    const expected = new Set<number>();
    for (const { writer, from, count, rewinds } of steps) {
      const lake = lakes[writer];
      if (rewinds) {
        await lake.children.dropAbove((await lake.refresh()).documents, from);
        // A rewind is done with the other writers stopped.
        await lakes[1 - writer].refresh();
        for (const block of expected) if (block > from) expected.delete(block);
      } else {
        await lake.addChildren(times(count, (at) => ({ factory: "f", address: address(from + at), block: from + at })));
        for (let at = 0; at < count; at++) expected.add(from + at);
      }
    }
    for (const lake of lakes) {
      const { children } = await lake.refresh();
      expect(new Map(children.created("f"))).toEqual(new Map([...expected].map((block) => [address(block), block])));
      expect(children.count("f", 2000)).toBe([...expected].filter((block) => block <= 2000).length);
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(step, { maxLength: 8 }), check), { seed: 13, numRuns: 12 });
});
