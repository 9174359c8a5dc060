// The files of a Ponder project that stores each event of one contract in one table.
import { EventFragment } from "ethers";

/** Ponder knows an event by its name, or by its whole signature where the name is overloaded. */
function handlerNames(fragments) {
  const overloaded = (name) => fragments.filter((fragment) => fragment.name === name).length > 1;
  return fragments.map((fragment) =>
    overloaded(fragment.name) ? fragment.format("full").replace(/^event /, "") : fragment.name,
  );
}

/** Returns the project as `{ [path]: text }`. `toBlock` is included, as in Ponder's own configuration. */
export function ponderProject({ url, chainId, address, events, fromBlock, toBlock }) {
  const fragments = events.map((line) => EventFragment.from(line));
  const abi = fragments.map((fragment) => JSON.parse(fragment.format("json")));
  const config = {
    database: { kind: "pglite" },
    chains: { chain: { id: chainId, rpc: url } },
    contracts: { Contract: { chain: "chain", abi, address, startBlock: fromBlock, endBlock: toBlock } },
  };
  return {
    "package.json": '{ "private": true, "type": "module" }',
    "ponder.config.ts": `
      import { createConfig } from "ponder";
      export default createConfig(${JSON.stringify(config)});`,
    "ponder.schema.ts": `
      import { onchainTable } from "ponder";
      export const events = onchainTable("events", (t) => ({
        id: t.text().primaryKey(),
        name: t.text(),
        blockNumber: t.bigint(),
        timestamp: t.bigint(),
        transactionHash: t.hex(),
        args: t.json(),
      }));`,
    "src/index.ts": `
      import { replaceBigInts } from "ponder";
      import { ponder } from "ponder:registry";
      import { events } from "ponder:schema";
      for (const name of ${JSON.stringify(handlerNames(fragments))}) {
        ponder.on("Contract:" + name, async ({ event, context }) => {
          await context.db.insert(events).values({
            id: event.id,
            name,
            blockNumber: event.block.number,
            timestamp: event.block.timestamp,
            transactionHash: event.transaction.hash,
            args: replaceBigInts(event.args, String),
          });
        });
      }`,
    "src/api/index.ts": `
      import { Hono } from "hono";
      import { db } from "ponder:api";
      import { events } from "ponder:schema";
      export default new Hono().get("/count", async (c) => c.json(await db.$count(events)));`,
  };
}
