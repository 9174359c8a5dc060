import { readdirSync } from "node:fs";
import { join } from "node:path";
import { getAddress, id, zeroPadValue } from "ethers";
import { beforeAll, describe, expect, test } from "vitest";
import { startAnvil } from "../lib/local/anvil.ts";
import { ANVIL_ARGS, accounts, createToken, deploy, finalize, mine, reorg } from "../services/demo/traffic.ts";
import { Chain, transferLog } from "./support/chain.ts";
import { ask, atEnd, attempt, folder, publishedFiles, start, statusOf, varve } from "./support/cli.ts";
import { describeWith } from "./support/needs.ts";
import { type Hooks, serve } from "./support/node.ts";

const address = (number: number) => `0x${number.toString(16).padStart(40, "a")}`;
const [VAULT, OTHER, FACTORY, QUIET] = [1, 2, 3, 4].map(address) as [string, string, string, string];
const childOf = (block: number, at = 0) => address(0x10000 * block + at);
const USER = address(5);
const BIRTHS = [15, 50, 95];

const chain = new Chain({
  seed: 8,
  blocksPerDay: 30,
  logsOf(number) {
    const transfer = (token: string) => transferLog(token, USER, address(0x100 + (number % 7)), BigInt(number));
    // The last birth is of more children than one call can name.
    const born = BIRTHS.includes(number)
      ? Array.from({ length: number === 95 ? 600 : 1 }, (_, at) => childOf(number, at))
      : [];
    const creations = born.map((child) => ({
      address: FACTORY,
      topics: [id("Created(address)"), zeroPadValue(child, 32)],
      data: "0x",
    }));
    return [
      number % 9 === 0 ? [transfer(VAULT), transfer(address(6)), transfer(VAULT)] : [],
      number % 25 === 0 ? [transfer(OTHER)] : [],
      born.length ? [transfer(born[0]!), ...creations] : [],
      // Two children in one transaction, of which one may not have been created yet.
      number % 20 === 0 ? [transfer(childOf(15)), transfer(childOf(50)), transfer(childOf(95, 599))] : [],
    ].filter((logs) => logs.length > 0);
  },
});
chain.mine(125).finalize();

const ABI = "event Transfer(address indexed from, address indexed to, uint256 value)";
const ENTRIES = {
  vault: `{ address: ${VAULT}, abi: token.abi }`,
  other: `{ address: ${OTHER}, from_block: 60 }`,
  pool: `{ factory: { address: ${FACTORY}, event: "event Created(address indexed child)", parameter: child }, abi: token.abi }`,
};

function configOf(scope: string, names: string[]) {
  const yaml = `chains:\n  - scope: ${scope}\n    batches: [{ from: 0, size: 40 }]\n    contracts:\n${names.map((name) => `      ${name}: ${ENTRIES[name]}\n`).join("")}`;
  return join(folder({ "varve.yaml": yaml, "token.abi": ABI }), "varve.yaml");
}
const ALL = Object.keys(ENTRIES);
const scoped = configOf("contracts", ALL);

async function nodeOf(hooks: Hooks = {}) {
  const fetched: number[] = [];
  const tamper: Hooks["tamper"] = (call, result) => {
    if (call.method === "eth_getBlockReceipts") fetched.push(Number(call.params![0]));
    return hooks.tamper?.(call, result);
  };
  const node = await serve(chain, { ...hooks, tamper });
  atEnd(node.close);
  return {
    ...node,
    fetched,
    fill: (lake: string, config: string, ...more: unknown[]) =>
      varve([
        "backfill",
        "--rpc",
        node.url,
        "--lake",
        lake,
        "--config",
        config,
        "--blocks",
        ":",
        ...(more as string[]),
      ]),
  };
}

describe.concurrent("scope: contracts", () => {
  const [reference, whole] = [folder(), folder()];
  let node: Awaited<ReturnType<typeof nodeOf>>;
  beforeAll(async () => {
    node = await nodeOf();
    await Promise.all([node.fill(reference, scoped), node.fill(whole, configOf("all", ALL))]);
  });

  test("its tables are the whole chain's, filtered to the contracts", async () => {
    const kept = `SELECT block_number, transaction_index, log_index FROM raw_logs LEFT JOIN dim_contract_metadata ON contract = address
      WHERE block_number >= from_block OR address = '${FACTORY}'`;
    const tables = {
      raw_blocks: "block_number",
      raw_transactions: "block_number, transaction_index",
      raw_logs: "block_number, log_index",
      decoded_transfers: "block_number, log_index",
      decoded_transaction_fees: "block_number, transaction_index",
    };
    for (const [table, key] of Object.entries(tables)) {
      const rows = await ask(reference, `FROM ${table} ORDER BY ${key}`);
      expect(rows.length).toBeGreaterThan(20);
      expect(rows).toEqual(await ask(whole, `FROM ${table} SEMI JOIN (${kept}) USING (${key}) ORDER BY ${key}`));
    }
    for (const sql of [
      "SELECT dt, from_block, to_block FROM warehouse_manifest WHERE dataset = 'raw_logs' ORDER BY dt",
      "SELECT * EXCLUDE (_inserted_timestamp) FROM ez_monthly_activity WHERE contract IN ('vault', 'pool') ORDER BY contract",
      "FROM decoded_pool_transfer ORDER BY block_number, log_index",
    ]) {
      expect(await ask(reference, sql)).toEqual(await ask(whole, sql));
    }
  });

  test("a child counts from the block that creates it, and a name's fee once a transaction", async () => {
    const rows = await ask(
      reference,
      "SELECT contract, list(block_number ORDER BY block_number) AS blocks FROM decoded_pool_transfer GROUP BY ALL ORDER BY blocks",
    );
    expect(rows.map(Object.values)).toEqual([
      [childOf(15), [15, 20, 40, 60, 80, 100, 120]],
      [childOf(50), [50, 60, 80, 100, 120]],
      [childOf(95), [95]],
      [childOf(95, 599), [100, 120]],
    ]);
    const receipts = chain.blocks
      .slice(0, 120)
      .flatMap((block) => block.receipts)
      .filter(({ logs }) => logs.some((log) => [childOf(15), childOf(50), childOf(95)].includes(log.address)));
    const fees = receipts.reduce(
      (sum, paid) =>
        sum +
        BigInt(paid.gasUsed) * BigInt(paid.effectiveGasPrice) +
        BigInt(paid.blobGasUsed ?? 0) * BigInt(paid.blobGasPrice ?? 0),
      0n,
    );
    expect(
      await ask(reference, "SELECT fees::VARCHAR AS fees FROM ez_monthly_activity WHERE contract = 'pool'"),
    ).toEqual([{ fees: `${fees}` }]);
  });

  test("the record and verify say what is the node's word", async () => {
    expect(
      await ask(
        reference,
        "SELECT DISTINCT checks LIKE 'absence_unproved,header_hash,%receipts_root%' AS says FROM warehouse_manifest",
      ),
    ).toEqual([{ says: true }]);
    expect((await varve(["verify", "--lake", reference, "--rebuild"])).stdout).toContain("is the node's word");
  });

  test.for<[string, string[][][]]>([
    ["a stream", [[["run", "--from", "0", "--until", "125"]]]],
    ["shards", [[0, 1, 2].map((shard) => ["backfill", "--blocks", ":", "--shard", `${shard}/3`])]],
    ["the later blocks first", [[["backfill", "--blocks", "70:"]], [["backfill", "--blocks", ":70"]]]],
    [
      "a stream that starts after a child's creation, and a backfill",
      [[["run", "--from", "70", "--until", "125"]], [["backfill", "--blocks", ":"]]],
    ],
  ])("P5: the same bytes from %s", async ([, steps]) => {
    const lake = folder();
    for (const step of steps)
      await Promise.all(
        step.map((command) => varve([...command, "--rpc", node.url, "--lake", lake, "--config", scoped])),
      );
    expect(publishedFiles(lake)).toEqual(publishedFiles(reference));
  });

  test("with whole blocks too, children that come late or are configured late are decoded", async () => {
    const lake = folder();
    await node.fill(lake, configOf("all", ["vault"]), "--blocks", "70:");
    await varve(["build", "--lake", lake, "--config", configOf("all", ALL)]);
    await node.fill(lake, configOf("all", ALL), "--blocks", ":70");
    expect(publishedFiles(lake)).toEqual(publishedFiles(whole));
  });

  test("a new contract makes its dates pending, and only its blocks are fetched", async () => {
    const [lake, own] = [folder(), await nodeOf()];
    await own.fill(lake, configOf("contracts", ["vault", "pool"]));
    await varve(["build", "--lake", lake, "--config", scoped]);
    expect(
      await ask(lake, "SELECT dt, status FROM warehouse_manifest WHERE dataset = 'raw_logs' ORDER BY dt").then((rows) =>
        rows.map((row) => row.status),
      ),
    ).toEqual(["done", "done", "pending", "pending"]);
    expect((await statusOf(lake)).findings.map(({ command }) => command)).toContain("varve backfill --blocks 60:126");
    own.fetched.length = 0;
    await own.fill(lake, scoped);
    // Besides the hits, a block at each end shows that the node's log index is whole.
    expect(own.fetched.filter((number) => number > 67 && number < 118)).toEqual([75, 100]);
    expect(publishedFiles(lake)).toEqual(publishedFiles(reference));
  });

  const sizeOf = ({ fromBlock, toBlock }) => toBlock - fromBlock + 1;
  const onLogs = (spoil) => ({
    tamper: (call, result) => (call.method === "eth_getLogs" ? spoil(call.params[0], result) : undefined),
  });
  let lagging = 0;
  test.for<[string, Hooks]>([
    [
      "limits the range",
      onLogs((filter) =>
        sizeOf(filter) > 7 ? Promise.reject({ code: -32600, message: "up to a 7 block range" }) : undefined,
      ),
    ],
    [
      "limits the results",
      onLogs((_, logs) =>
        logs.length > 3 ? Promise.reject({ code: -32005, message: "query returned more than 3 results" }) : logs,
      ),
    ],
    ["cuts the results in silence", onLogs((_, logs) => logs.filter((log) => log.blockNumber === logs[0].blockNumber))],
    [
      "cuts the range in silence",
      onLogs((filter, logs) => logs.filter((log) => log.blockNumber - filter.fromBlock < 6)),
    ],
    [
      "lags now and then",
      {
        intercept: (body, response) =>
          body[1]?.method === "eth_getLogs" &&
          lagging++ % 2 === 0 &&
          Boolean(response.end('[{"id":0,"result":null},{"id":1,"result":[]}]')),
      },
    ],
  ])("the same bytes from a node that %s", async ([, hooks]) => {
    const lake = folder();
    await (await nodeOf(hooks)).fill(lake, scoped);
    expect(publishedFiles(lake)).toEqual(publishedFiles(reference));
  });

  test("a node with no log index does not pass for a quiet contract, and a quiet contract is said to be", async () => {
    const blind = await nodeOf(onLogs(() => []));
    const lake = folder();
    const quiet = ["backfill", "--lake", lake, "--blocks", ":", "--contract", QUIET];
    expect(await attempt([...quiet, "--rpc", blind.url])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot say that a contract is quiet/),
    });
    expect(publishedFiles(lake)).toEqual({});
    expect((await varve([...quiet, "--rpc", node.url])).stderr).toContain(`(${QUIET}) has no log in blocks 0 to 125`);
  });

  test("--contract and --abi need no file, a budget keeps its progress, and a dry run estimates the calls", async () => {
    const [lake, own] = [folder({ "vault.abi": ABI }), await nodeOf()];
    const command = [
      "backfill",
      "--rpc",
      own.url,
      "--lake",
      lake,
      "--dates",
      "2024-01-01:2024-01-05",
      "--contract",
      getAddress(VAULT),
      "--abi",
      join(lake, "vault.abi"),
    ];
    const estimate = Number(/about (\d+) requests/.exec((await varve([...command, "--dry-run"])).stdout)![1]);
    expect(estimate).toBeGreaterThan(2 * 13);
    expect(estimate).toBeLessThan(2.5 * 13 + 20 * 4);
    expect((await attempt([...command, "--max-requests", 70])).stderr).toMatch(/Stopped at the budget of 70/);
    expect(own.fetched.splice(0)).toContain(18);
    await varve(command);
    expect(own.fetched).not.toContain(18);
    expect(await ask(lake, "SELECT count(*) AS transfers, sum(value) AS total FROM decoded_vault_transfer")).toEqual([
      { transfers: 26, total: 2 * 9 * 91 },
    ]);
  });

  test("a wrong checksum, a parameter that the event lacks and a whole-chain lake are refused, with nothing written", async () => {
    const lake = folder();
    const refusal = (target: string, ...more: string[]) =>
      attempt(["backfill", "--rpc", node.url, "--lake", target, "--blocks", ":", ...more]);
    const mistyped = getAddress(VAULT).replace("A", "a");
    expect(await refusal(lake, "--contract", mistyped)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/fails its checksum/),
    });
    const config = join(
      folder({
        "varve.yaml": `chains:\n  - contracts:\n      pool: ${ENTRIES.pool.replace("parameter: child", "parameter: pool")}`,
        "token.abi": ABI,
      }),
      "varve.yaml",
    );
    expect(await refusal(lake, "--config", config)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/varve.yaml:3: .*no address parameter named "pool". It has: child/),
    });
    expect(readdirSync(lake).filter((name) => name !== "_tmp")).toEqual([]);
    const before = publishedFiles(whole);
    expect(await refusal(whole, "--config", scoped)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/holds whole blocks/),
    });
    expect(publishedFiles(whole)).toEqual(before);
  });
});

describeWith(["anvil"], "a factory on anvil", () => {
  test("a child whose creation is reorged away is forgotten", async () => {
    const anvil = await startAnvil(ANVIL_ARGS);
    atEnd(anvil.stop);
    const { factory } = await deploy(anvil.url);
    const [sender] = await accounts(anvil.url);
    const entry = `{ factory: { address: ${factory}, event: "event TokenCreated(address indexed token)", parameter: token }, abi: token.abi }`;
    const cwd = folder({
      "varve.yaml": `chains:\n  - scope: contracts\n    contracts:\n      token: ${entry}`,
      "token.abi": ABI,
    });
    const stream = start(["run", "--rpc", anvil.url, "--from", 0, "--poll", 20], { cwd, env: { LOG_LEVEL: "debug" } });
    const kept = await createToken(anvil.url, factory, sender!);
    await createToken(anvil.url, factory, sender!);
    const doomed = await mine(anvil.url, 1);
    await stream.says(new RegExp(`Emitted block ${doomed}\\b`));
    await reorg(anvil.url, 2);
    const last = await finalize(anvil.url);
    await stream.says(/Reorg: 2 blocks retracted/);
    await stream.kill("SIGINT");
    await varve(["run", "--rpc", anvil.url, "--until", last], { cwd });
    for (const table of ["dim_contract_metadata", "decoded_token_transfer"]) {
      expect(await ask(join(cwd, "warehouse"), `SELECT contract FROM ${table}`)).toEqual([
        { contract: kept.toLowerCase() },
      ]);
    }
  });
});
