import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { run } from "./child.ts";
import { fetchWithMaven, hasJavaAndMaven, QUICK_JVM, requireJavaAndMaven } from "./java.ts";
import { freePort, LOOPBACK } from "./machine.ts";
import { type LocalServer, type ServerOptions, startServer } from "./server.ts";

const VERSION = "4.2.1";
/** Any 16 bytes in base64url will do. */
const CLUSTER_ID = Buffer.from("varve-local-node").toString("base64url");

const JVM = [
  ...QUICK_JVM,
  "-Xmx512m",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info", // It logs the line that means ready.
];

const SINGLE_NODE = {
  "process.roles": "broker,controller",
  "node.id": "1",
  "controller.listener.names": "CONTROLLER",
  "listener.security.protocol.map":
    "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
  "offsets.topic.replication.factor": "1",
  "offsets.topic.num.partitions": "1",
  "transaction.state.log.replication.factor": "1",
  "transaction.state.log.min.isr": "1",
  "transaction.state.log.num.partitions": "1",
  "group.initial.rebalance.delay.ms": "0",
  "auto.create.topics.enable": "false",
  // A killed broker may not come back until its old session has lapsed.
  "broker.session.timeout.ms": "4000",
  "broker.heartbeat.interval.ms": "500",
  "log.cleaner.dedupe.buffer.size": String(8 * 2 ** 20), // The default takes 128 MiB of the heap.
};

export interface KafkaOptions extends ServerOptions {
  /**
   * Broker settings that replace the defaults. Only the listeners add to their defaults, since the ports of the PLAINTEXT
   * and CONTROLLER listeners are chosen here: `{ listeners: "SASL_SSL://127.0.0.1:9094" }` makes a third.
   */
  properties?: Record<string, string>;
  /** More arguments for `kafka-storage format`, such as `--add-scram`. */
  formatArgs?: readonly string[];
  /** Folders of classes that the settings name. */
  classPath?: readonly string[];
}

export const canRunKafka = hasJavaAndMaven;

/** The folder of Kafka's jars. */
export function kafkaJars(): Promise<string> {
  requireJavaAndMaven("Kafka");
  return fetchWithMaven({
    name: `kafka-${VERSION}`,
    dependencies: [`org.apache.kafka:kafka_2.13:${VERSION}`, "org.slf4j:slf4j-simple:1.7.36"],
    goal: ["dependency:copy-dependencies"],
  });
}

/** Starts a single Apache Kafka node. Its `url` is `127.0.0.1:PORT`. */
export async function startKafka(options: KafkaOptions = {}): Promise<LocalServer> {
  const classPath = [join(await kafkaJars(), "*"), ...(options.classPath ?? [])].join(delimiter);
  const java = (...args: string[]) => ({ program: "java", args: [...JVM, "-cp", classPath, ...args] });

  return startServer("Kafka", options, async (directory) => {
    const broker = `${LOOPBACK}:${await freePort()}`;
    const controller = `${LOOPBACK}:${await freePort()}`;
    const listeners = [`PLAINTEXT://${broker}`, `CONTROLLER://${controller}`, options.properties?.listeners];
    const advertised = options.properties?.["advertised.listeners"];
    const properties = {
      ...SINGLE_NODE,
      "controller.quorum.voters": `1@${controller}`,
      "log.dirs": "data", // Relative, because a path may hold characters that a properties file cannot.
      ...options.properties,
      listeners: listeners.filter(Boolean).join(","),
      ...(advertised && { "advertised.listeners": `PLAINTEXT://${broker},${advertised}` }),
    };
    const file = join(directory, "server.properties");
    await writeFile(file, Object.entries(properties).map(toLine).join(""));

    if (!existsSync(join(directory, "data", "meta.properties"))) {
      const args = ["format", "-t", CLUSTER_ID, "-c", file, ...(options.formatArgs ?? [])];
      const format = java("kafka.tools.StorageTool", ...args);
      await run("Formatting Kafka's storage", { ...format, cwd: directory });
    }
    return { ...java("kafka.Kafka", file), url: broker, isReady: (output) => output.includes("Kafka Server started") };
  });
}

/** A value may span lines, as a PEM certificate does. */
const toLine = ([key, value]: [string, string]): string =>
  `${key}=${value.replaceAll("\\", "\\\\").replaceAll("\n", "\\n")}\n`;
