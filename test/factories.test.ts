// No way of filling a lake loses a factory's children.
import { Interface } from "ethers";
import { describe, expect, test } from "vitest";
import { Chain, transferLog } from "./support/chain.ts";
import { folder, kafkaFlags, start, statusOf, until } from "./support/cli.ts";
import { describeWith } from "./support/needs.ts";
import { nodeOf, projectAt, ZERO } from "./support/project.ts";
import { protocolChain, protocolProject, protocolYaml, USER } from "./support/protocol.ts";

/** Children are born in blocks 5, 10, 15 and 20, and each logs two blocks later. */
const POOL_BLOCKS = "SELECT list(block_number ORDER BY block_number) AS blocks FROM decoded_pool_transfer";
const poolBlocks = async (project) => (await project.ask(POOL_BLOCKS))[0].blocks;

describe.concurrent.each(["all", "contracts"])("with scope %s", (scope) => {
  test("a first run finds the children that were born before its start", async () => {
    const [project, node] = [protocolProject(scope), await nodeOf(protocolChain().mine(22))];
    await project.varve("run", "--rpc", node.url, "--from", 11, "--until", 22);
    expect(await poolBlocks(project)).toEqual([12, 17, 22]);
    expect((await statusOf(project.lake)).partitions.pending).toBe(0);
    expect(
      await project.ask("SELECT list(block_number ORDER BY 1) AS blocks FROM decoded_pool_factory_created"),
    ).toEqual([{ blocks: [15, 20] }]);
  });

  test("an event that is typed without its indexed stops the command", async () => {
    const [project, node] = [protocolProject(scope), await nodeOf(protocolChain().mine(22))];
    project.write("varve.yaml", protocolYaml(scope).replace("address indexed child", "address child"));
    const { code, stderr } = await project.attempt("backfill", "--rpc", node.url, "--blocks", ":");
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(/pool: the log of .* has 1 indexed parameters, and the event 0/),
    ]);
  });

  test("children are found in structs and arrays, by several events, and among children's children", async () => {
    const address = (number: number) => `0x${`${number}`.padStart(40, "c")}`;
    const [REGISTRY, MARKET] = [1, 2].map(address);
    const EVENTS = {
      Listed: "event Listed(uint256 id, (uint8 kind, address oracle, address[] pools) params)",
      Added: "event Added(address[] pools)",
      Opened: "event Opened(address indexed market)",
      Spawned: "event Spawned(address vault)",
    };
    const abi = new Interface(Object.values(EVENTS));
    const logOf = (emitter: string, name: string, ...values: unknown[]) => ({
      address: emitter,
      ...abi.encodeEventLog(name, values),
    });
    const planted = {
      1: [
        [
          logOf(REGISTRY, "Listed", 1, [0, address(10), [address(11), address(12)]]),
          logOf(REGISTRY, "Added", [address(13)]),
        ],
      ],
      // A constructor logs before its creator does.
      2: [
        [
          logOf(MARKET, "Spawned", address(20)),
          logOf(REGISTRY, "Opened", MARKET),
          logOf(address(3), "Spawned", address(21)),
        ],
      ],
      5: [[logOf(MARKET, "Spawned", address(22))]],
      6: [[10, 11, 13, 20, 21, 22].map((number) => transferLog(address(number), ZERO, USER, number))],
    };
    const node = await nodeOf(
      new Chain({ blocksPerDay: 4, transactions: 0, logsOf: (number) => planted[number] }).mine(8),
    );
    const yaml = `chains:
  - scope: ${scope}
    contracts:
      registry: ${REGISTRY}
      oracle: { factory: { address: registry, event: "${EVENTS.Listed}", parameter: params.oracle } }
      pool:
        factory:
          - { address: registry, event: "${EVENTS.Listed}", parameter: params.pools }
          - { address: ${REGISTRY}, event: "${EVENTS.Added}", parameter: "pools[]" }
      a_vault: { factory: { address: market, event: "${EVENTS.Spawned}", parameter: vault } }
      market: { factory: { address: registry, event: "${EVENTS.Opened}", parameter: market } }`;
    for (const how of [
      ["backfill", "--blocks", ":"],
      ["backfill", "--blocks", "4:"],
      ["run", "--from", 0, "--until", 8],
    ]) {
      const project = projectAt(folder({ "varve.yaml": yaml }));
      await project.varve(...how, "--rpc", node.url);
      const named =
        "SELECT name, list(amount::INT ORDER BY amount) AS amounts FROM ez_token_transfers WHERE name IS NOT NULL GROUP BY 1 ORDER BY 1";
      expect((await project.ask(named)).map(Object.values)).toEqual([
        ["a_vault", [20, 22]],
        ["oracle", [10]],
        ["pool", [11, 13]],
      ]);
      expect((await statusOf(project.lake)).partitions.pending).toBe(0);
    }
  });
});

test.concurrent("a live run decodes the children in what a raw-only backfill stores beside it", async () => {
  const [project, node] = [protocolProject("all"), await nodeOf(protocolChain().mine(22))];
  await project.varve("backfill", "--rpc", node.url, "--blocks", "0:2");
  const live = start(["run", "--rpc", node.url, "--from", 2, "--poll", 20, "--finality", 22], { cwd: project.cwd });
  await live.says(/following from/);
  await project.varve("backfill", "--rpc", node.url, "--blocks", "2:20", "--raw-only");
  await until(
    async () => (await poolBlocks(project))?.length === 3,
    () => live.stderr,
  );
  await live.kill();
});

describeWith(["kafka"], "a sink, which has no node", () => {
  test("leaves dates pending while earlier children may exist, and status names the backfill", async () => {
    const [project, node, kafka] = [protocolProject("contracts"), await nodeOf(protocolChain().mine(22)), kafkaFlags()];
    await project.varve("follow", "--rpc", node.url, "--from", 11, "--until", 22, ...kafka);
    for (const stage of ["gate", "sink"]) await project.varve(stage, "--until", 22, ...kafka);
    const { partitions, findings } = await statusOf(project.lake);
    expect(partitions.done).toBe(0);
    expect(findings).toContainEqual({
      level: "problem",
      text: expect.stringContaining("children of pool in blocks 0 to 10"),
      command: "varve backfill --blocks 11:23",
    });
    await project.varve("backfill", "--rpc", node.url, "--blocks", "11:23");
    expect(await poolBlocks(project)).toEqual([12, 17, 22]);
    expect((await statusOf(project.lake)).partitions.pending).toBe(0);
  });
});
