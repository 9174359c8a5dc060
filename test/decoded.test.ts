// The decoded tables, through the command line.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { Interface, id, MaxUint256, toBeHex, zeroPadValue } from "ethers";
import { beforeAll, describe, expect, test } from "vitest";
import { Chain, TRANSFER, transferLog } from "./support/chain.ts";
import { folder, ROOT, startReplay, statusOf, truthOf, varve } from "./support/cli.ts";
import type { Json } from "./support/commitments.ts";
import { describeWith } from "./support/needs.ts";
import { answer } from "./support/node.ts";
import { nodeOf, projectAt, ZERO } from "./support/project.ts";

const [APP, WETH, POOL, ALICE, BOB] = ["aa", "bb", "cc", "dd", "ee"].map((byte) => `0x${byte.repeat(20)}`);
const ENTRY_POINT = "0x0000000071727de22e5e9d8baf0edac6f37da032";
const emit = (address: string, event: string, ...values) => {
  const abi = new Interface([`event ${event}`]);
  return { address, ...abi.encodeEventLog(abi.fragments[0], values) };
};

describe("planted logs", () => {
  const TEXTS = ["", "a\tb\r\nc", "\0\x01\"'\\", "\x01", " NULL ", "żółć 🦄"];
  const [PAID_V1, PAID_V2] = ["Paid(uint256 amount, uint256 fee)", "Paid(uint256 fee, uint256 amount)"];
  const OPERATION =
    "UserOperationEvent(bytes32 indexed, address indexed, address indexed, uint256, bool, uint256, uint256)";
  const BATCH = "TransferBatch(address indexed, address indexed, address indexed, uint256[], uint256[])";
  const DEPOSIT = "Deposit(address indexed, uint256)";
  const batch = emit(POOL, BATCH, BOB, ALICE, BOB, [7, 8], [1, MaxUint256]);
  const planted = {
    1: [
      TEXTS.map((text) => emit(APP, "Said(string text)", text)),
      [emit(APP, PAID_V1, 100, 1), emit(WETH, DEPOSIT, ALICE, 9), emit(POOL, DEPOSIT, ALICE, 9), batch],
      [
        {
          address: POOL,
          topics: [TRANSFER, zeroPadValue(ZERO, 32), zeroPadValue(BOB, 32), toBeHex(5, 32)],
          data: "0x",
        },
      ],
      [
        emit(
          POOL,
          "Swap(address indexed, uint256, uint256, uint256, uint256, address indexed)",
          ALICE,
          10,
          0,
          0,
          20,
          BOB,
        ),
        emit(
          POOL,
          "Swap(address indexed, address indexed, int256, int256, uint160, uint128, int24)",
          ALICE,
          BOB,
          -3,
          4,
          5,
          6,
          -7,
        ),
      ],
      [ENTRY_POINT, POOL].map((address) => emit(address, OPERATION, id("op"), ALICE, ZERO, MaxUint256, true, 11, 12)),
    ],
    4: [
      [emit(APP, PAID_V2, 2, 200), emit(APP, "Upgraded(uint256)", 1), emit(APP, "Upgraded(uint256)", 2)],
      [
        { ...transferLog(POOL, ALICE, BOB, 1), data: "0x01" },
        { ...batch, data: `${batch.data.slice(0, 130)}${"ff".repeat(32)}` },
      ],
    ],
  };
  const chain = new Chain({ blocksPerDay: 3, transactions: 0, logsOf: (number) => planted[number] }).mine(6);
  const project = projectAt(
    folder({
      "varve.yaml": `chains:
  - contracts:
      app: { address: ${APP}, abi: [v1.abi, { file: v2.abi, from_block: 3 }] }
      weth: { address: ${WETH}, wrapper: true }
      pool: ${POOL}`,
      "v1.abi": `event Said(string text)\nevent ${PAID_V1}\nevent Never(bool yes)`,
      "v2.abi": `event ${PAID_V2}`,
    }),
  );
  const values = async (sql: string) => (await project.ask(sql)).map(Object.values);
  beforeAll(async () => project.varve("backfill", "--rpc", (await nodeOf(chain)).url, "--blocks", "0:7"));

  test("D2, D4, D5, D15: transfers of each standard, and a wrapper's deposits", async () => {
    expect(
      await values(
        "SELECT standard, contract, from_addr, to_addr, amount, token_id FROM decoded_transfers ORDER BY log_index, batch_index",
      ),
    ).toEqual([
      ["erc20", WETH, ZERO, ALICE, 9, null],
      ["erc1155", POOL, ALICE, BOB, 1, 7],
      ["erc1155", POOL, ALICE, BOB, `${MaxUint256}`, 8],
      ["erc721", POOL, ZERO, BOB, 1, 5],
    ]);
  });

  test("D10: any text comes back as it was logged", async () => {
    expect((await values("SELECT text FROM decoded_app_said ORDER BY log_index")).flat()).toEqual(TEXTS);
  });

  test("D18: an ABI applies from its block on, and an event with no log has its columns", async () => {
    expect(
      await values(
        "SELECT amount, fee, (SELECT count(yes) FROM decoded_app_never) FROM decoded_app_paid ORDER BY block_number",
      ),
    ).toEqual([
      [100, 1, 0],
      [200, 2, 0],
    ]);
  });

  test("swaps of v2 and v3, and the operations of a real EntryPoint only", async () => {
    expect(
      await values(
        "SELECT name, protocol, sender, recipient, amount0, amount1, tick FROM ez_dex_swaps ORDER BY log_index",
      ),
    ).toEqual([
      ["pool", "uniswap_v2", ALICE, BOB, 10, -20, null],
      ["pool", "uniswap_v3", ALICE, BOB, -3, 4, -7],
    ]);
    expect(
      await values(
        "SELECT entry_point_version, sender, paymaster, nonce, success, actual_gas_cost FROM decoded_user_operations",
      ),
    ).toEqual([["0.7", ALICE, null, `${MaxUint256}`, true, 11]]);
  });

  test("D1, D6, D14: a log that does not decode is counted by contract and topic0", async () => {
    const { undecoded } = await statusOf(project.lake);
    expect(undecoded.map(({ contract, topic0, count, first_date }) => [contract, topic0, count, first_date])).toEqual([
      [APP, id("Upgraded(uint256)"), 2, "2024-01-02"],
      [POOL, TRANSFER, 1, "2024-01-02"],
      [POOL, batch.topics[0], 1, "2024-01-02"],
    ]);
  });

  test("a new event in the ABI builds its table and no other", async () => {
    project.write("v2.abi", `event ${PAID_V2}\nevent Upgraded(uint256 version)`);
    const { stdout } = await project.varve("build", "--dry-run");
    expect(new Set(stdout.match(/^(decoded|curated)_\w+/gm))).toEqual(new Set(["decoded_app_upgraded"]));
    await project.varve("build");
    expect(await values("SELECT version FROM decoded_app_upgraded ORDER BY 1")).toEqual([[1], [2]]);
    expect((await statusOf(project.lake)).undecoded.filter(({ name }) => name)).toEqual([]);
  });
});

test("creations come from receipts, and from traces once there are some", async () => {
  const chain = new Chain({ blocksPerDay: 10 }).mine(20);
  const node = await nodeOf(chain);
  // Each transaction's own frame creates what its receipt says, and opens a frame that creates APP.
  const tracesOf = (number) =>
    chain.blocks[Number(number)].receipts.flatMap(({ from, to, contractAddress, status }, transactionPosition) => [
      {
        transactionPosition,
        traceAddress: [],
        subtraces: 1,
        type: to ? "call" : "create",
        action: { from, to },
        result: { address: contractAddress },
        error: status === "0x0" ? "Reverted" : undefined,
      },
      {
        transactionPosition,
        traceAddress: [0],
        subtraces: 0,
        type: "create",
        action: { from: BOB },
        result: { address: APP },
      },
    ]);
  node.intercept = (body, response) => {
    const replyTo = (call) => ({
      id: call.id,
      result: call.method === "trace_block" ? tracesOf(call.params[0]) : answer(chain, call),
    });
    response.end(JSON.stringify(Array.isArray(body) ? body.map(replyTo) : replyTo(body)));
    return true;
  };
  const succeeded = chain.blocks.flatMap(({ receipts }) => receipts).filter(({ status }) => status === "0x1");
  const project = projectAt(folder());
  async function created() {
    await project.varve("backfill", "--rpc", node.url, "--blocks", "0:21");
    const rows = await project.ask(
      "SELECT contract FROM decoded_contract_creations ORDER BY block_number, transaction_index, trace_index",
    );
    return rows.map(({ contract }) => contract);
  }
  expect(await created()).toEqual(succeeded.flatMap(({ contractAddress }) => contractAddress ?? []));
  project.write("varve.yaml", "chains: { traces: true }");
  expect(await created()).toEqual(
    succeeded.flatMap(({ contractAddress }) => (contractAddress ? [contractAddress, APP] : [APP])),
  );
});

test("two chains that are built in one process keep their own timestamps", async () => {
  const project = projectAt(folder());
  for (const [chainId, start] of [
    [701, "2024-01-01"],
    [702, "2024-06-01"],
  ]) {
    const chain = new Chain({ chainId, start, transactions: 0, logsOf: () => [[transferLog(APP, ALICE, BOB, 1)]] });
    await project.varve("backfill", "--raw-only", "--rpc", (await nodeOf(chain.mine())).url, "--blocks", "0:2");
  }
  await project.varve("build");
  expect(await project.ask("SELECT block_timestamp::DATE AS day FROM decoded_transfers ORDER BY chain_id")).toEqual([
    { day: "2024-01-01" },
    { day: "2024-06-01" },
  ]);
});

describeWith(["shared"], "the vault example on the replay", () => {
  const project = projectAt(folder());
  let replay: Json;
  let logs: Json[];
  beforeAll(async () => {
    replay = await startReplay("--blocks", 241, "--txs", 3, "--blocks-per-day", 60);
    cpSync(join(ROOT, "examples/vault"), project.cwd, {
      recursive: true,
      filter: (path) => !path.endsWith("warehouse"),
    });
    await varve(["backfill", "--blocks", "0:240"], { cwd: project.cwd, env: { ETH_RPC_URL: replay.url } });
    logs = await replay.call("eth_getLogs", { fromBlock: "0x0", toBlock: "0xef", address: toBeHex(0xfa017, 20) });
  });

  test("counts, fees and ERC-20 sums equal replay_truth to the wei", async () => {
    expect(await truthOf(project.lake)).toMatchObject(await replay.call("replay_truth", 0, 240));
  });

  test("Deposit has no hole at its upgrade", async () => {
    const deposits = logs.filter(({ topics }) => topics[0] !== TRANSFER);
    expect(new Set(deposits.map(({ topics }) => topics[0])).size).toBe(2);
    expect(
      await project.ask("SELECT block_number, amount, fee FROM decoded_vault_deposit ORDER BY block_number"),
    ).toEqual(
      deposits.map(({ blockNumber, data }) => ({
        block_number: Number(blockNumber),
        amount: `${BigInt(data.slice(0, 66))}`,
        fee: data.length > 66 ? Number(`0x${data.slice(66)}`) : null,
      })),
    );
  });
});
