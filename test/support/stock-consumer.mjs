// Prints a topic's records as JSON lines, through the key that starts with LAST. It uses no code of varve's.
import { SchemaRegistry } from "@kafkajs/confluent-schema-registry";
import kafkajs from "kafkajs";

const [broker, host, topic, last] = process.argv.slice(2);
const registry = new SchemaRegistry({ host });
const kafka = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING });
const consumer = kafka.consumer({ groupId: `stock-${topic}-${process.pid}` });
await consumer.connect();
await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({
  autoCommit: false,
  async eachMessage({ message }) {
    const key = String(message.key);
    const line = JSON.stringify({ key, value: message.value && (await registry.decode(message.value)) });
    process.stdout.write(`${line}\n`, () => key.startsWith(last) && process.exit());
  },
});
