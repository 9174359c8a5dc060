// Follows the head topic with no varve code, and prints a line for each block, retraction and rise of finality.
// CHAIN_ID=1 KAFKA_BROKERS=… SCHEMA_REGISTRY_URL=… node examples/stock-kafkajs.mjs
import { SchemaRegistry } from "@kafkajs/confluent-schema-registry";
import kafkajs from "kafkajs";

const { env } = process;
const prefix = env.VARVE_PREFIX || "varve";
const registry = new SchemaRegistry({ host: env.SCHEMA_REGISTRY_URL });
const kafka = new kafkajs.Kafka({ brokers: env.KAFKA_BROKERS.split(","), logLevel: kafkajs.logLevel.NOTHING });
const consumer = kafka.consumer({ groupId: `${prefix}.stock-example`, readUncommitted: false });

/** The logs of the block that is arriving. They count only once its `block` record has come. */
let logs = [];

async function eachMessage({ message }) {
  const [kind, number, hash] = message.key.toString().split("/");
  if (message.value === null) {
    if (kind === "block") console.log(`retract ${number} ${hash}`);
  } else if (kind === "log") {
    logs.push((await registry.decode(message.value)).log);
  } else if (kind === "block") {
    const { block } = await registry.decode(message.value);
    // A reading that starts inside a block has only the last of its rows.
    if (logs.length === block.log_count) console.log(`block ${number} ${hash} with ${logs.length} logs`);
    logs = [];
  } else if (kind === "safe") {
    console.log(`safe ${number} ${hash}`);
  }
}

await consumer.connect();
await consumer.subscribe({ topic: `${prefix}.${env.CHAIN_ID}.head`, fromBeginning: true });
await consumer.run({ eachMessage });
