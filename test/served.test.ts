import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { id, toBeHex, ZeroAddress, zeroPadValue } from "ethers";
import pg from "pg";
import { expect, test } from "vitest";
import { startAnvil } from "../lib/local/anvil.ts";
import { canRunPostgres, startPostgres } from "../lib/local/postgres.ts";
import * as steps from "../services/demo/steps.ts";
import { Chain, type ChainOptions, transferLog } from "./support/chain.ts";
import { ask, atEnd, attempt, folder, kafkaFlags, start, startReplay, statusOf, until, varve } from "./support/cli.ts";
import { describeWith, freshDatabase } from "./support/needs.ts";
import { serve } from "./support/node.ts";
import { startPgBouncer } from "./support/pgbouncer.ts";
import { cutTopic, erc20Logs, hashesOf, playReorgs } from "./support/reorgs.ts";
import { sql } from "./support/sql.ts";

const it = test.concurrent;
const TABLES = [
  "served_blocks",
  "served_transfers",
  "served_events",
  "token_balances",
  "served_daily_active",
  "served_daily_metrics",
];
const BALANCES = "SELECT contract || ' ' || holder AS key, net_flow::text AS balance FROM token_balances";

const balancesIn = async (db: string) =>
  Object.fromEntries((await sql(db, BALANCES)).map((row) => [row.key, row.balance]));
const stateOf = async (db: string) =>
  (await sql(db, "SELECT to_json(s) FROM served_status s").catch(() => []))[0]?.to_json;
const blocksIn = (db: string) =>
  sql(db, "SELECT block_number::int AS number, block_hash AS hash, is_final FROM served_blocks ORDER BY 1");
const dump = (db: string) => Promise.all(TABLES.map((table) => sql(db, `SELECT t::text FROM ${table} t ORDER BY 1`)));
const serves = (db: string, hash: string, explain?: () => string) =>
  until(async () => (await stateOf(db))?.cursor.includes(hash), explain);

/** The balances that the chain's own logs add up to. */
function balancesOn(chain: Chain, from = 0) {
  const sums = new Map<string, bigint>();
  for (const { address, topics, data } of erc20Logs(chain).filter(({ blockNumber }) => blockNumber >= from)) {
    for (const [topic, sign] of [
      [topics[1], -1n],
      [topics[2], 1n],
    ]) {
      const key = `${address} 0x${topic.slice(26)}`;
      sums.set(key, (sums.get(key) ?? 0n) + sign * BigInt(data));
    }
  }
  const kept = [...sums].filter(([key, sum]) => sum !== 0n && !key.endsWith(ZeroAddress));
  return Object.fromEntries(kept.map(([key, sum]) => [key, `${sum}`]));
}

async function world(blocks: number, options: ChainOptions & { db?: string } = {}) {
  const chain = new Chain(options).mine(blocks).finalize();
  const node = await serve(chain);
  atEnd(() => node.close());
  const [lake, db] = [folder(), options.db ?? (await freshDatabase())];
  const flags = ["--rpc", node.url, "--lake", lake, "--db", db];
  async function expectServed(explain?: () => string, from = 0) {
    await serves(db, hashesOf(chain).at(-1)!, explain);
    expect((await blocksIn(db)).map(({ hash }) => hash)).toEqual(hashesOf(chain, from));
    expect(await balancesIn(db)).toEqual(balancesOn(chain, from));
  }
  return { chain, node, lake, db, flags, expectServed };
}

describeWith(["postgres", "pgbouncer"], "behind PgBouncer in transaction mode", () => {
  it("the manifest and the served tier follow reorgs, and are rebuilt", async () => {
    const db = await startPgBouncer(await freshDatabase());
    const { chain, lake, flags, expectServed } = await world(25, { db });
    const run = start(["run", "--serve", "--from", 0, "--poll", 20, ...flags]);
    await playReorgs(chain, () => expectServed(() => run.stderr));
    await varve(["project", "--rebuild", "--lake", lake, "--db", db]);
    chain.mine(1);
    await expectServed(() => run.stderr);
    await until(async () => (await sql(db, "SELECT FROM warehouse_manifest WHERE status = 'done'")).length > 0);
    expect(run.stderr).not.toMatch(/"level":[45]0/);
  });
});

describeWith(["postgres"], "the served tier with no broker", () => {
  it("follows reorgs, also one that happens while it is dead, and marks what is final", async () => {
    const { chain, db, lake, flags, expectServed } = await world(25);
    const command = ["run", "--serve", "--from", 0, "--poll", 20, ...flags];
    let run = start(command);
    await playReorgs(chain, () => expectServed(() => run.stderr));
    await until(async () => (await stateOf(db)).safe_block === chain.finalized);
    for (const { number, is_final } of await blocksIn(db)) expect(is_final).toBe(number <= chain.finalized);
    await run.kill();
    chain.reorg(3, 4);
    run = start(command);
    await expectServed(() => run.stderr);
    await run.kill();

    // The tier is now past the end that this run is given.
    chain.finalize();
    await varve([...command, "--until", 31]);
    expect(await stateOf(db)).toMatchObject({ safe_block: 31, lake_complete: true, complete: true });
    expect(await statusOf(lake, ["--db", db])).toMatchObject({ lake_complete: true, complete: true });
    const [day] = await sql(db, "SELECT dt::text, transaction_count::int FROM served_daily_metrics");
    const transactions = chain.blocks.slice(0, 20).flatMap(({ receipts }) => receipts).length;
    expect(day).toEqual({ dt: "2024-01-01", transaction_count: transactions });
  });

  it("says that history starts late, until a backfill mends it; and is made again from dropped tables", async () => {
    const { chain, node, db, lake, flags, expectServed } = await world(45);
    await varve(["backfill", "--blocks", "20:46", ...flags]);
    await varve(["project", ...flags]);
    await expectServed(undefined, 20);
    const late = { lake_complete: false, complete: false };
    expect(await stateOf(db)).toMatchObject({ ...late, balances_complete: false, history_from_block: 20 });
    await varve(["backfill", "--blocks", "0:20", ...flags]);
    expect(await statusOf(lake, ["--db", db])).toMatchObject({ lake_complete: true, complete: false });
    await varve(["project", ...flags]);
    await expectServed();
    expect(await stateOf(db)).toMatchObject({ complete: true, balances_complete: true, history_from_block: 0 });

    const rows = await dump(db);
    node.calls = {};
    await sql(db, "DROP TABLE token_balances");
    await varve(["project", ...flags]);
    expect(await dump(db)).toEqual(rows);
    await sql(db, `DROP TABLE served_status, ${TABLES}`);
    await varve(["project", "--rebuild", ...flags]);
    expect(await dump(db)).toEqual(rows);
    expect(node.calls).toEqual({});
    const { code, stderr } = await attempt(["project", "--until", chain.head + 1, ...flags]);
    expect([code, stderr]).toEqual([2, expect.stringContaining("The lake ends before block 46")]);
  });

  it("seeds rows in the window and balances over everything, and prunes only when told to", async () => {
    const { chain, db, flags } = await world(70);
    const firstRow = async () => [(await blocksIn(db))[0].number, (await stateOf(db)).rows_from_block];
    await varve(["backfill", "--raw-only", "--blocks", "0:51", ...flags]);
    await varve(["project", "--window", 1, ...flags]);
    expect(await firstRow()).toEqual([30, 30]);
    chain.mine(10).finalize();
    await varve(["backfill", "--raw-only", "--blocks", "51:81", ...flags]);
    await varve(["project", "--window", 1, ...flags]);
    expect((await blocksIn(db)).map(({ hash }) => hash)).toEqual(hashesOf(chain, 30));
    await varve(["project", ...flags], { cwd: folder({ "varve.yaml": "served: { window_days: 1, prune: true }" }) });
    expect(await firstRow()).toEqual([60, 60]);
    expect(await sql(db, "SELECT FROM served_transfers WHERE block_number < 60")).toEqual([]);
    expect(await balancesIn(db)).toEqual(balancesOn(chain));
  });

  it("counts Deposit and Withdrawal for a wrapper alone (D5), and a new contract only once it is backfilled", async () => {
    const [weth, other, holder] = ["a", "b", "c"].map((digit) => `0x${digit.repeat(40)}`) as [string, string, string];
    const log = (address: string, name: string, amount: number) => ({
      address,
      topics: [id(`${name}(address,uint256)`), zeroPadValue(holder, 32)],
      data: toBeHex(amount, 32),
    });
    const logs = [
      log(weth, "Deposit", 100),
      log(weth, "Withdrawal", 30),
      log(other, "Deposit", 5),
      transferLog(other, ZeroAddress, holder, 2),
    ];
    const { db, flags } = await world(3, { logsOf: () => [logs] });
    const yaml = `chains:\n- scope: contracts\n  contracts:\n    weth: { address: "${weth}", wrapper: true }\n`;
    const cwd = folder({ "varve.yaml": yaml });
    await varve(["backfill", "--blocks", "0:4", ...flags], { cwd });
    writeFileSync(join(cwd, "varve.yaml"), `${yaml}    other: "${other}"\n`);
    await varve(["build", ...flags], { cwd });
    await varve(["project", ...flags], { cwd });
    expect(await balancesIn(db)).toEqual({ [`${weth} ${holder}`]: "210" });
    expect(await stateOf(db)).toMatchObject({ balances_complete: false, complete: false });
    await varve(["backfill", "--blocks", "0:4", ...flags], { cwd });
    await varve(["project", ...flags], { cwd });
    expect(await balancesIn(db)).toEqual({ [`${weth} ${holder}`]: "210", [`${other} ${holder}`]: "6" });
    expect(await stateOf(db)).toMatchObject({ balances_complete: true, complete: true });
  });

  it.skipIf(!canRunPostgres())("waits for a Postgres that has stopped, while the lake goes on", async () => {
    const postgres = await startPostgres();
    atEnd(() => postgres.stop());
    const { chain, lake, flags, expectServed } = await world(5, { db: postgres.url });
    const run = start(["run", "--serve", "--from", 0, "--poll", 20, ...flags]);
    await expectServed(() => run.stderr);
    await postgres.halt();
    chain.mine(40).finalize();
    await until(
      async () => (await statusOf(lake)).lake_height >= 39,
      () => run.stderr,
    );
    await postgres.resume();
    await expectServed(() => run.stderr);
    await run.kill();
  });
});

describeWith(["postgres", "kafka"], "the served tier on Kafka", () => {
  it("goes on beside a rebuild, whose readers see no gap; then through dropped tables and a rewind", async () => {
    const { chain, node, db, flags, expectServed } = await world(30);
    const all = [...flags, ...kafkaFlags()];
    await varve(["backfill", "--raw-only", "--blocks", "0:20", ...flags]);
    const command = ["run", "--raw-only", "--serve", "--from", 20, "--poll", 20, ...all];
    const run = start(command);
    await expectServed(() => run.stderr);

    const reader = new pg.Client(db);
    await reader.connect();
    const counts = new Set<number>();
    const silent = await serve(chain);
    atEnd(() => silent.close());
    const rebuild = start(["project", "--rebuild", ...all.map((flag) => (flag === node.url ? silent.url : flag))]);
    await until(async () => counts.add((await reader.query(BALANCES)).rowCount!) && rebuild.child.exitCode !== null);
    await Promise.all([rebuild.succeeds(), reader.end()]);
    expect([...counts]).toEqual([Object.keys(balancesOn(chain)).length]);
    expect(silent.calls).toEqual({});
    await playReorgs(chain, () => expectServed(() => run.stderr));

    await sql(db, "DROP TABLE served_blocks");
    chain.mine(2).finalize();
    await expectServed(() => run.stderr);
    await until(async () => (await stateOf(db)).safe_block === chain.head);
    await run.kill("SIGTERM");
    chain.reorg(15, 16);
    chain.finalize();
    await varve(["rewind", "--to-block", 26, "--yes", ...all]);
    await varve([...command, "--until", chain.head]);
    await expectServed();
  });

  it("never calls final a block whose retraction has aged out, and says which blocks it lacks", async () => {
    const { chain, db, flags, expectServed } = await world(10);
    const kafka = kafkaFlags();
    const all = [...flags, ...kafka];
    chain.finalized = 6;
    const [follower, projector] = [start(["follow", "--from", 0, ...all]), start(["project", ...all])];
    await expectServed(() => projector.stderr);
    await until(async () => (await stateOf(db)).safe_block === 6);
    await Promise.all([follower.kill("SIGTERM"), projector.kill("SIGTERM")]);
    chain.reorg(3, 7);
    chain.finalize();
    await cutTopic(`${kafka.prefix}.${chain.chainId}.head`);
    await varve(["follow", "--from", 13, "--until", 14, ...all]);
    await varve(["project", "--until", 14, ...all]);
    expect((await blocksIn(db)).map(({ hash }) => hash)).toEqual([
      ...hashesOf(chain).slice(0, 7),
      ...hashesOf(chain, 13),
    ]);
    expect(await stateOf(db)).toMatchObject({ skipped: [{ from: 7, to: 12 }], balances_complete: false });
    await varve(["backfill", "--raw-only", "--blocks", "0:13", ...flags]);
    await varve(["project", "--until", 14, ...all]);
    await expectServed();
  });
});

describeWith(["postgres", "kafka", "anvil"], "the served tier on anvil", () => {
  it("has balanceOf's balances through reorgs and a kill, with an empty lake and a child that is reorged away", async () => {
    const anvil = await startAnvil(steps.ANVIL_ARGS);
    atEnd(() => anvil.stop());
    const { url } = anvil;
    const { token, factory } = await steps.deploy(url);
    const [alice, bob] = (await steps.accounts(url)) as [string, string];
    const event = "event TokenCreated(address indexed token)";
    const cwd = folder({
      "abi.txt": "event Transfer(address indexed from, address indexed to, uint256 value)",
      "varve.yaml": `chains:\n- contracts:\n    coin: "${token}"\n    child: { abi: abi.txt, factory: { address: "${factory}", event: "${event}", parameter: token } }`,
    });
    const db = await freshDatabase();
    const flags = ["--rpc", url, "--db", db, ...kafkaFlags()];
    const follower = start(["follow", "--from", 0, "--poll", 20, ...flags], { cwd });
    let projector = start(["project", ...flags], { cwd });

    async function expectBalances(...tokens: string[]) {
      const { hash } = await steps.rpc<{ hash: string }>(url, "eth_getBlockByNumber", "latest", false);
      await serves(db, hash, () => follower.stderr + projector.stderr);
      const expected: Record<string, string> = {};
      for (const [contract, holder] of tokens.flatMap((each) => [
        [each, alice],
        [each, bob],
      ]) as [string, string][]) {
        const balance = await steps.balanceOf(url, contract, holder);
        if (balance > 0n) expected[`${contract} ${holder}`] = `${balance}`;
      }
      expect(await balancesIn(db)).toEqual(expected);
      expect(await sql(db, "SELECT * FROM token_balances WHERE balance IS DISTINCT FROM net_flow")).toEqual([]);
    }

    await steps.mint(url, token, alice, 2n ** 200n);
    const child = await steps.createToken(url, factory, alice);
    await steps.transfer(url, token, alice, bob, 2n ** 200n);
    const doomed = await steps.createToken(url, factory, bob);
    await expectBalances(token, child, doomed);
    await projector.kill();
    await steps.reorg(url, 1);
    await steps.transfer(url, child, alice, bob, 7n);
    await steps.mine(url);
    projector = start(["project", ...flags], { cwd });
    await expectBalances(token, child);
    expect(await sql(db, "SELECT address FROM served_children")).toEqual([{ address: child }]);
    const events = await sql(db, "SELECT name, contract, args FROM served_events ORDER BY block_number");
    expect(events.map(({ name, contract, args }) => [name, contract, args.value])).toEqual([
      ["child", child, `${1000n * 10n ** 18n}`],
      ["child", child, "7"],
    ]);

    // The child was created before tail's start, and no lake has it.
    const tail = start(["tail", "--contract", "child", ...flags], { cwd });
    await tail.says(/Reading/);
    await steps.transfer(url, child, alice, bob, 9n);
    await steps.mine(url);
    await tail.says(/"value":"9".*\n/);
    expect(JSON.parse(tail.stdout)).toMatchObject({ name: "child", contract: child, args: { value: "9" } });
    await Promise.all([follower.kill(), projector.kill(), tail.kill()]);
  });
});

describeWith(["postgres", "shared"], "the served tier on mainnet-shaped blocks", () => {
  it("equals the sums over the lake through reorgs and kills", async () => {
    const node = await startReplay(
      "--blocks",
      80,
      "--txs",
      8,
      "--blocks-per-day",
      50,
      "--live",
      60,
      "--reorg-rate",
      0.2,
    );
    const [lake, db] = [folder(), await freshDatabase()];
    const command = [
      "run",
      "--serve",
      "--from",
      0,
      "--until",
      79,
      "--poll",
      20,
      "--rpc",
      node.url,
      "--lake",
      lake,
      "--db",
      db,
    ];
    for (const height of [10, 40]) {
      const run = start(command);
      await until(
        async () => (await stateOf(db))?.block_number >= height,
        () => run.stderr,
      );
      await run.kill();
    }
    await varve(command);
    const sums = await ask(
      lake,
      `SELECT contract || ' ' || holder AS key, sum(change)::VARCHAR AS balance FROM (
         SELECT contract, to_addr AS holder, amount AS change FROM decoded_transfers WHERE standard = 'erc20'
         UNION ALL SELECT contract, from_addr, -amount FROM decoded_transfers WHERE standard = 'erc20')
       WHERE holder <> '${ZeroAddress}' GROUP BY 1 HAVING sum(change)::VARCHAR <> '0'`,
    );
    expect(sums.length).toBeGreaterThan(100);
    expect(await balancesIn(db)).toEqual(
      Object.fromEntries(sums.map(({ key, balance }: Record<string, string>) => [key, balance])),
    );
  });
});
