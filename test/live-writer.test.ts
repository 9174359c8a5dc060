// A command whose records are out of date, since another writer has merged the slices that they name.
import { expect, test } from "vitest";
import { ChainNode } from "../lib/chain/node.ts";
import { Lake } from "../lib/lake/lake.ts";
import { checkSource } from "../lib/lake/source-check.ts";
import { Rpc } from "../lib/rpc/client.ts";
import { Chain } from "./support/chain.ts";
import { atEnd, folder } from "./support/cli.ts";
import { nodeOf, projectAt } from "./support/project.ts";

test("a scoped backfill goes on when the slice that it was about to reuse is merged away", async () => {
  const chain = new Chain({ blocksPerDay: 10 }).mine(12);
  const [first, second] = chain.tokens;
  const [slow, quick] = [await nodeOf(chain), await nodeOf(chain)];
  const project = projectAt(folder());
  const backfill = (node, blocks: string, contract: string) =>
    project.varve("backfill", "--raw-only", "--rpc", node.url, "--blocks", blocks, "--contract", contract);
  await backfill(quick, "0:8", first);
  let overtaking: Promise<unknown> | undefined;
  // Its own searches come after it has chosen the pieces to reuse.
  slow.tamper = async ({ method, params: [filter] }) => {
    if (method !== "eth_getLogs" || filter.topics) return;
    overtaking ??= backfill(quick, "0:12", second);
    await overtaking;
  };
  await backfill(slow, "0:8", second);
  const logs = chain.blocks.slice(0, 12).flatMap(({ receipts }) => receipts.flatMap((receipt) => receipt.logs));
  expect(await project.ask("SELECT count(*) AS n FROM raw_logs")).toEqual([
    { n: logs.filter(({ address }) => [first, second].includes(address)).length },
  ]);
});

test("so does the check of a node against the lake", async () => {
  const node = await nodeOf(new Chain({ blocksPerDay: 10 }).mine(12));
  const project = projectAt(folder());
  await project.varve("backfill", "--raw-only", "--rpc", node.url, "--blocks", "0:8");
  const opened = await Lake.open(project.lake, "read");
  const rpc = new Rpc({ urls: [node.url], patienceMs: 60_000 }, { signal: new AbortController().signal, warn() {} });
  atEnd(() => Promise.all([opened.close(), rpc.close()]));
  const stale = await opened.chain(node.chain.chainId);
  await project.varve("backfill", "--raw-only", "--rpc", node.url, "--blocks", "0:12");
  node.chain.reorg(9, 9);
  await expect(checkSource(stale, new ChainNode(rpc, { chainId: stale.chainId }), 5)).rejects.toThrow(/Final block 4 /);
});
