// Many contracts, and many children of one factory.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { id } from "ethers";
import { Lake } from "../../dist/lib/lake/lake.js";
import { median, scratch, varve } from "../support/measure.mjs";
import { startReplay } from "../support/replay.mjs";
import { addressOf, times, wordOf } from "../support/traffic.mjs";
import { ask, cellsOf, expectEqual, project } from "./support.mjs";

const CHAIN_ID = 31338;
const VAULT = "0x00000000000000000000000000000000000fa017";
const ABI = ["Transfer", "Approval", "Mint", "Burn", "Sync"]
  .map((name) => `event ${name}(address indexed from, address indexed to, uint256 value)`)
  .join("\n");

async function typical(...args) {
  const runs = [];
  while (runs.length < 5) runs.push(await varve(...args));
  return median(runs.map(({ seconds }) => seconds));
}

function configOf(count) {
  const entries = times(count, (at) => `      c${at}: { address: "${at ? addressOf(at) : VAULT}", abi: token.abi }\n`);
  return project({
    "token.abi": ABI,
    "varve.yaml": `chains:\n  - scope: contracts\n    contracts:\n${entries.join("")}`,
  });
}

async function withContracts(count) {
  const node = await startReplay(["--blocks", 3200, "--blocks-per-day", 100, "--txs", 2]);
  const [lake, config] = [scratch(), configOf(count)];
  const fill = (range, ...more) => varve("backfill", "--rpc", node.url, "--lake", lake, "--blocks", range, ...more);
  const month = await fill("0:3000", "--config", config);
  const flush = await fill("3000:+3");
  await node.stop();
  const table = "SELECT count(*) FROM decoded_c0_transfer";
  const row = {
    Contracts: count,
    ...cellsOf("30 dates", month),
    "Three more blocks, s": flush.seconds,
    "One table, s": await typical("query", "--lake", lake, table),
    "With `varve.yaml`, s": await typical("query", "--lake", lake, "--config", config, table),
    "`SHOW TABLES`, s": await typical("query", "--lake", lake, "SHOW TABLES"),
    "`status`, s": await typical("status", "--lake", lake),
  };
  if (count === 1) return row;
  // The node has stopped, so this shows that none is needed.
  const removal = await varve("build", "--lake", lake, "--config", configOf(count - 1));
  await varve("status", "--lake", lake, "--check");
  return { ...row, "Removing one, s": removal.seconds };
}

export const contracts = async (multiple) => [
  ...(multiple === 1 ? [await withContracts(1)] : []),
  await withContracts(2000 * multiple),
];

const FACTORY = addressOf("factory");
const CREATED = id("Created(address)");
const BIRTH_BLOCKS = 1000;
const MOST_LOGS = 250_000;

/** Stands before a node, and says that its first blocks created `count` children. Those blocks are never fetched. */
async function withFactory(url, count) {
  const perBlock = count / BIRTH_BLOCKS;
  function births({ fromBlock, toBlock }) {
    const blocks = Math.max(0, Math.min(BIRTH_BLOCKS, Number(toBlock) + 1) - Number(fromBlock));
    if (blocks * perBlock > MOST_LOGS) return { error: { code: -32005, message: `more than ${MOST_LOGS} results` } };
    const result = times(blocks * perBlock, (at) => {
      const block = Number(fromBlock) + Math.floor(at / perBlock);
      const topics = [CREATED, wordOf(addressOf(block, at % perBlock))];
      return { address: FACTORY, blockNumber: `0x${block.toString(16)}`, topics, data: "0x" };
    });
    return { result };
  }
  const server = createServer(async (request, response) => {
    const body = await json(request);
    const replies = await (await fetch(url, { method: "POST", body: JSON.stringify([body].flat()) })).json();
    for (const [at, { method, params, id }] of [body].flat().entries())
      if (method === "eth_getLogs" && params[0].topics?.[0] === CREATED) replies[at] = { id, ...births(params[0]) };
    response.end(JSON.stringify(Array.isArray(body) ? replies : replies[0]));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, stop: () => server.close().closeAllConnections() };
}

/** The median time to record one more child, as a stream does for each block that creates one. */
async function msPerChild(location) {
  const lake = await Lake.open(location, "write");
  const chain = await lake.chain(CHAIN_ID);
  const [{ key: factory }] = chain.catalog.contracts.factories;
  const spans = [];
  for (let block = 5000; block < 5200; block++) {
    const started = performance.now();
    await chain.addChildren([{ factory, address: addressOf("late", block), block }]);
    spans.push(performance.now() - started);
  }
  await lake.close();
  return median(spans);
}

export async function children(multiple) {
  const count = 100_000 * multiple;
  const node = await startReplay(["--blocks", 1600, "--blocks-per-day", 100, "--txs", 2]);
  const proxy = await withFactory(node.url, count);
  const factory = `{ address: "${FACTORY}", event: "event Created(address indexed child)", parameter: child }`;
  const entries = `      vault: { address: "${VAULT}" }\n      pool: { factory: ${factory}, abi: token.abi }\n`;
  const config = project({
    "token.abi": ABI,
    "varve.yaml": `chains:\n  - scope: contracts\n    contracts:\n${entries}`,
  });
  const lake = scratch();
  const fill = await varve("backfill", "--rpc", proxy.url, "--lake", lake, "--config", config, "--blocks", "1000:1500");
  proxy.stop();
  await node.stop();
  const sql = "SELECT count(*) AS n FROM dim_contract_metadata WHERE name = 'pool'";
  expectEqual("children", (await ask(lake, sql)).n, count);
  return {
    Children: count,
    ...cellsOf("`backfill`", fill),
    ...cellsOf("`status`", await varve("status", "--lake", lake)),
    ...cellsOf("Listing them", await varve("query", "--lake", lake, sql)),
    "One more, ms": await msPerChild(lake),
  };
}
