// Keeps each block's number of transfers of one token in Postgres, exactly once through reorgs and crashes.
// CHAIN_ID=1 TOKEN=0x… KAFKA_BROKERS=… SCHEMA_REGISTRY_URL=… DATABASE_URL=… node examples/transfer-counter.mjs
import pg from "pg";
import { subscribe } from "varve";

const { env } = process;
const db = new pg.Client(env.DATABASE_URL);
await db.connect();
await db.query(`CREATE TABLE IF NOT EXISTS transfer_counts (block bigint PRIMARY KEY, transfers integer NOT NULL);
  CREATE TABLE IF NOT EXISTS app_cursor AS SELECT NULL::text AS cursor`);

const events = subscribe({
  brokers: env.KAFKA_BROKERS,
  registry: env.SCHEMA_REGISTRY_URL,
  prefix: env.VARVE_PREFIX,
  chainId: Number(env.CHAIN_ID),
  group: "transfer-counter",
  contracts: [{ address: env.TOKEN, abi: "event Transfer(address indexed from, address indexed to, uint256 value)" }],
  cursor: async () => (await db.query("SELECT cursor FROM app_cursor")).rows[0].cursor,
});

for await (const event of events) {
  await db.query("BEGIN");
  if (event.kind === "block") {
    const row = [event.block.header.block_number, event.events.length];
    await db.query("INSERT INTO transfer_counts VALUES ($1, $2)", row);
  } else if (event.kind === "reorg") {
    await db.query("DELETE FROM transfer_counts WHERE block > $1", [event.ancestor.number]);
  }
  await db.query("UPDATE app_cursor SET cursor = $1", [event.cursor]);
  await db.query("COMMIT");
}
