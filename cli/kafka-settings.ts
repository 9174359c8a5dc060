import { messageOf, UsageError } from "../lib/errors.ts";
import { keepSecret, scrub } from "../lib/secrets.ts";
import type { KafkaOptions } from "../lib/topics/broker.ts";
import type { Config } from "./config.ts";
import { readText } from "./files.ts";
import { parseBoolean, parsePositive } from "./values.ts";
import { expand } from "./variables.ts";

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;
const PEM = /-----BEGIN /;

/** `KAFKA_<KEY>`, or else `key` under `kafka:` in the file. `pathOf` resolves a path from where it was written. */
function setting<Value>(
  config: Config | undefined,
  key: string,
  parse: (text: string, pathOf: (path: string) => string) => Value,
): Value | undefined {
  const variable = `KAFKA_${key.toUpperCase()}`;
  const given = process.env[variable];
  const text = given || expand((config?.kafka as Record<string, string> | undefined)?.[key] ?? "");
  if (!text) return undefined;
  if (key === "sasl_password" || key === "ssl_key") keepSecret(text);
  try {
    return parse(text, given ? String : config!.pathOf);
  } catch (error) {
    const where = given ? variable : `${config!.where("kafka", key)}: kafka.${key}`;
    throw new UsageError(`${where}: ${scrub(messageOf(error))}`);
  }
}

function readPem(text: string, pathOf: (path: string) => string): string {
  const pem = PEM.test(text) ? text : readText(pathOf(text));
  if (!PEM.test(pem)) throw new UsageError("the file is not in PEM format.");
  return pem;
}

function sslOf(config: Config | undefined): KafkaOptions["ssl"] {
  const [ca, cert, key] = ["ssl_ca", "ssl_cert", "ssl_key"].map((name) => setting(config, name, readPem));
  if (!cert !== !key) throw new UsageError("KAFKA_SSL_CERT and KAFKA_SSL_KEY go together. Give both, or neither.");
  if (!ca && !cert) return setting(config, "ssl", parseBoolean);
  try {
    // Loaded here, since most commands never need it.
    process.getBuiltinModule("node:tls").createSecureContext({ ca, cert, key });
  } catch (error) {
    throw new UsageError(`KAFKA_SSL_KEY must be the unencrypted key of KAFKA_SSL_CERT: ${messageOf(error)}.`);
  }
  return { ca, cert, key };
}

function saslOf(config: Config | undefined): KafkaOptions["sasl"] {
  const [named, username, password] = ["sasl_mechanism", "sasl_username", "sasl_password"].map((name) =>
    setting(config, name, String),
  );
  if (!named && !username && !password) return undefined;
  const mechanism = MECHANISMS.find((known) => known === (named?.toLowerCase() ?? "plain"));
  if (!mechanism) throw new UsageError(`KAFKA_SASL_MECHANISM must be one of ${MECHANISMS.join(", ")}.`);
  if (!username || !password) throw new UsageError("SASL needs both KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.");
  return { mechanism, username, password };
}

/** The settings of Kafka that have no flag. */
export const kafkaSettings = (config: Config | undefined): Omit<KafkaOptions, "brokers" | "registry"> => ({
  ssl: sslOf(config),
  sasl: saslOf(config),
  replicationFactor: setting(config, "replication_factor", parsePositive),
  retentionHours: setting(config, "retention_hours", parsePositive),
});
