import kafkajs from "kafkajs";
import { beforeAll, expect, test } from "vitest";
import { ask, attempt, folder, statusOf, until, varve } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";
import { startProxy } from "./support/proxy.ts";
import { PASSWORD, startSecuredKafka } from "./support/secured-kafka.ts";
import { CONTENTS, contentsOf, servedChain } from "./support/served-chain.ts";

const { AclOperationTypes, AclResourceTypes, AclPermissionTypes, ResourcePatternTypes, ConfigResourceTypes } = kafkajs;
const KEY = "Planted5ecret";
/** As docs/kafka.md lists them. */
const LEAST = ["TOPIC READ", "TOPIC WRITE", "GROUP READ", "TRANSACTIONAL_ID WRITE"];
const without = (right: string) => LEAST.filter((other) => other !== right);
const RIGHTS = {
  least: LEAST,
  maker: [...LEAST, "TOPIC CREATE"],
  "no-read": without("TOPIC READ"),
  "no-write": without("TOPIC WRITE"),
  "no-group": without("GROUP READ"),
  "no-transaction": without("TRANSACTIONAL_ID WRITE"),
};

describeWith(["kafka", "openssl"], "secured Kafka", async () => {
  const node = await servedChain(12);
  const login = `Basic ${btoa(`varve:${PASSWORD}`)}`;
  const guard = await startProxy(new URL(services.registry!).origin, ({ headers: { authorization } }, response) => {
    const refusal = JSON.stringify({ error_code: 401, message: `Unknown login: ${authorization}` });
    return authorization !== login && response.writeHead(401, { "content-type": "application/json" }).end(refusal);
  });
  const registryAs = (password: string) =>
    guard.url.replace("//", `//varve:${encodeURIComponent(password)}@`) + new URL(services.registry!).pathname;
  let kafka: Awaited<ReturnType<typeof startSecuredKafka>>;

  const as = (prefix: string, more = {}) => ({
    cwd: folder(),
    env: {
      VARVE_PREFIX: prefix,
      KAFKA_BROKERS: kafka.sasl,
      KAFKA_SSL_CA: kafka.pathOf("ca.pem"),
      KAFKA_SASL_USERNAME: "varve",
      KAFKA_SASL_PASSWORD: PASSWORD,
      SCHEMA_REGISTRY_URL: registryAs(PASSWORD),
      ...more,
    },
  });
  const NO_SASL = { KAFKA_SASL_USERNAME: "", KAFKA_SASL_PASSWORD: "" };
  const RUN = ["run", "--rpc", node.url, "--from", 0, "--until", 12, "--raw-only"];

  beforeAll(async () => {
    kafka = await startSecuredKafka();
    const acl = Object.entries(RIGHTS).flatMap(([prefix, rights]) =>
      rights.map((right) => ({
        resourceType: AclResourceTypes[right.split(" ")[0]],
        operation: AclOperationTypes[right.split(" ")[1]],
        resourceName: `${prefix}.`,
        resourcePatternType: ResourcePatternTypes.PREFIXED,
        permissionType: AclPermissionTypes.ALLOW,
        principal: "User:varve",
        host: "*",
      })),
    );
    await kafka.admin.createAcls({ acl });
    const prefixes = [...Object.keys(RIGHTS).filter((prefix) => prefix !== "maker"), "denied"];
    const topics = prefixes.flatMap((prefix) => [`${prefix}.31339.head`, `${prefix}.31339.final`]);
    await kafka.admin.createTopics({ waitForLeaders: false, topics: topics.map((topic) => ({ topic })) });
    await until(async () => (await kafka.admin.listTopics()).length >= topics.length);
  });

  test.concurrent("runs with the least ACLs on an operator's topics, by SCRAM or by certificate", async () => {
    const scram = as("least", { KAFKA_SASL_MECHANISM: "SCRAM-SHA-512" });
    await varve(RUN, scram);
    const lake = `${scram.cwd}/warehouse`;
    expect(await ask(lake, CONTENTS)).toEqual([contentsOf(node.chain, 12)]);

    const certificate = { KAFKA_SSL_CERT: kafka.pathOf("varve.pem"), KAFKA_SSL_KEY: kafka.pem("varve.key") };
    const status = await statusOf(lake, [], as("least", { ...NO_SASL, ...certificate, KAFKA_BROKERS: kafka.mutual }));
    expect(status).toMatchObject({ topics: { final_height: 12 } });

    const copy = as("least", { KAFKA_SASL_MECHANISM: "scram-sha-256" });
    await varve(["replay", "--from-offset", 0, "--raw-only"], copy);
    expect(await ask(`${copy.cwd}/warehouse`, CONTENTS)).toEqual([contentsOf(node.chain, 12)]);
  });

  test.concurrent("makes topics as varve.yaml says, by PLAIN", async () => {
    const cwd = folder({
      "etc/ca.pem": kafka.pem("ca.pem"),
      "etc/varve.yaml": `
        registry: ${registryAs(PASSWORD)}
        prefix: maker
        kafka:
          brokers: ${kafka.sasl}
          ssl_ca: ca.pem
          sasl_username: varve
          sasl_password: \${SECRET}
          replication_factor: 1
          retention_hours: 48`,
    });
    await varve(["follow", ...RUN.slice(1, -1), "--config", "etc/varve.yaml"], { cwd, env: { SECRET: PASSWORD } });
    const topic = { type: ConfigResourceTypes.TOPIC, name: "maker.31339.final", configNames: ["retention.ms"] };
    const { resources } = await kafka.admin.describeConfigs({ includeSynonyms: false, resources: [topic] });
    expect(resources[0]!.configEntries[0]!.configValue).toBe("172800000");
  });

  const ACCESS = /docs\/kafka\.md/;
  const wrongPassword = (mechanism: string) => ({ KAFKA_SASL_MECHANISM: mechanism, KAFKA_SASL_PASSWORD: KEY });
  const strangersKey = () => ({ KAFKA_SSL_CERT: kafka.pathOf("varve.pem"), KAFKA_SSL_KEY: kafka.pem("ca.key") });
  test.concurrent.each([
    ["a denied topic", () => as("denied"), /denied\.31339\.head.*docs\/kafka\.md/],
    ["no right to read", () => as("no-read"), ACCESS],
    ["no right to write", () => as("no-write"), ACCESS],
    ["no right to a group", () => as("no-group"), ACCESS],
    ["no right to a transaction", () => as("no-transaction"), ACCESS],
    ["a wrong PLAIN password", () => as("least", wrongPassword("plain")), /KAFKA_SASL_PASSWORD/],
    ["a wrong SCRAM password", () => as("least", wrongPassword("scram-sha-256")), /KAFKA_SASL_PASSWORD/],
    ["no login", () => as("least", NO_SASL), /SASL/],
    ["no TLS", () => as("least", { KAFKA_SSL_CA: "" }), /TLS|KAFKA_SSL/],
    ["an unknown authority", () => as("least", { KAFKA_SSL_CA: "", KAFKA_SSL: "true" }), /KAFKA_SSL_CA/],
    [
      "a wrong login at the registry",
      () => as("least", { SCHEMA_REGISTRY_URL: registryAs(KEY) }),
      /password in SCHEMA/,
    ],
    ["half a login", () => as("least", { KAFKA_SASL_USERNAME: "" }), /needs both KAFKA_SASL_USERNAME/],
    ["another certificate's key", () => as("least", strangersKey()), /KAFKA_SSL_KEY must be/],
    ["a key that is not PEM", () => as("least", { KAFKA_SSL_KEY: KEY }), /KAFKA_SSL_KEY: /],
    ["retention in words", () => as("least", { KAFKA_RETENTION_HOURS: "a week" }), /KAFKA_RETENTION_HOURS: /],
  ])("explains %s, and shows no secret", async (_, options, message) => {
    const { code, stdout, stderr } = await attempt(RUN, options());
    expect(stderr.trim().split("\n").at(-1)).toMatch(message);
    expect(code).not.toBe(0);
    for (const secret of [KEY, PASSWORD, btoa(`varve:${KEY}`), "PRIVATE KEY"]) {
      expect(stdout + stderr).not.toContain(secret);
    }
  });

  test.concurrent("explains more replicas than brokers", async () => {
    const { url } = await servedChain(1, { chainId: 7777 });
    const { stderr } = await attempt(["follow", "--rpc", url], as("maker", { KAFKA_REPLICATION_FACTOR: "3" }));
    expect(stderr).toMatch(/Lower KAFKA_REPLICATION_FACTOR/);
  });
});
