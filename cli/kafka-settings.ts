import { messageOf, UsageError } from "../lib/errors.ts";
import { keepSecret, scrub } from "../lib/secrets.ts";
import type { KafkaOptions } from "../lib/topics/broker.ts";
import type { TokenSource } from "../lib/topics/tokens.ts";
import type { Config } from "./config.ts";
import { readText } from "./files.ts";
import { parseBoolean, parsePositive } from "./values.ts";
import { expand } from "./variables.ts";

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam"] as const;
const COMPRESSIONS = ["none", "gzip", "snappy", "lz4", "zstd"] as const;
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

const oneOf =
  <Value extends string>(values: readonly Value[]) =>
  (text: string): Value => {
    const found = values.find((value) => value === text.toLowerCase().replaceAll("_", "-"));
    if (found) return found;
    throw new UsageError(`it must be one of ${values.join(", ")}.`);
  };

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

function parseUrl(text: string): string {
  if (/^https?:$/.test(URL.parse(text)?.protocol ?? "")) return text;
  throw new UsageError("it must be an http:// or https:// URL.");
}

function parseExtensions(text: string): Record<string, string> {
  const pairs = text.split(",").map((pair) => /^\s*([a-z]+)\s*=\s*(\S+)\s*$/i.exec(pair)?.slice(1));
  if (pairs.includes(undefined)) throw new UsageError("write them as logicalCluster=lkc-1,identityPoolId=pool-1.");
  return Object.fromEntries(pairs as string[][]);
}

/** The code for tokens is loaded when the first is needed. */
function lazily(make: (tokens: typeof import("../lib/topics/tokens.ts")) => TokenSource): TokenSource {
  let source: Promise<TokenSource> | undefined;
  return async () => {
    source ??= import("../lib/topics/tokens.ts").then(make);
    return (await source)();
  };
}

function mskRegionOf(brokers: string): string {
  const named = /\.kafka(?:-serverless)?\.([\w-]+)\.amazonaws\.com/i.exec(brokers)?.[1];
  const region = named ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION);
  if (region) return region;
  throw new UsageError(
    "aws-msk-iam needs the cluster's region, and the brokers' names do not give it. Set AWS_REGION.",
  );
}

function saslOf(config: Config | undefined, brokers: string): KafkaOptions["sasl"] {
  const [username, password] = ["sasl_username", "sasl_password"].map((name) => setting(config, name, String));
  const url = setting(config, "sasl_token_url", parseUrl);
  const file = setting(config, "sasl_token_file", (path, pathOf) => pathOf(path));
  const implied = url || file ? "oauthbearer" : username || password ? "plain" : undefined;
  const mechanism = setting(config, "sasl_mechanism", oneOf(MECHANISMS)) ?? implied;
  if (!mechanism) return undefined;
  if (mechanism === "aws-msk-iam") {
    const region = mskRegionOf(brokers);
    return { mechanism: "oauthbearer", token: lazily(({ mskIam }) => mskIam(region)) };
  }
  const extensions = setting(config, "sasl_extensions", parseExtensions);
  if (mechanism === "oauthbearer" && file) return { mechanism, extensions, token: () => readText(file).trim() };
  if (mechanism === "oauthbearer" && !url)
    throw new UsageError("oauthbearer needs KAFKA_SASL_TOKEN_URL or KAFKA_SASL_TOKEN_FILE.");
  if (!username || !password) throw new UsageError("SASL needs both KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.");
  if (mechanism !== "oauthbearer") return { mechanism, username, password };
  const client = { url: url!, id: username, secret: password, scope: setting(config, "sasl_scope", String) };
  return { mechanism, extensions, token: lazily(({ clientCredentials }) => clientCredentials(client)) };
}

/** The settings of Kafka that have no flag. */
export function kafkaSettings(config: Config | undefined, brokers: string): Omit<KafkaOptions, "brokers" | "registry"> {
  const compression = setting(config, "compression", oneOf(COMPRESSIONS));
  return {
    // MSK takes IAM only over TLS.
    ssl: sslOf(config) ?? setting(config, "sasl_mechanism", oneOf(MECHANISMS)) === "aws-msk-iam",
    sasl: saslOf(config, brokers),
    compression: compression === "none" ? undefined : compression,
    replicationFactor: setting(config, "replication_factor", parsePositive),
    retentionHours: setting(config, "retention_hours", parsePositive),
  };
}
