// A broker as a cloud runs it: OAuth logins, and a policy on new topics.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { kafkaJars, startKafka } from "../../lib/local/kafka.ts";
import { freePort } from "../../lib/local/machine.ts";
import { atEnd, folder } from "./cli.ts";

export const MOST_BYTES = 8 * 2 ** 20 + 12;

const POLICY = `
public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
  public void validate(RequestMetadata request) {
    if (Long.parseLong(request.configs().getOrDefault("max.message.bytes", "0")) > ${MOST_BYTES})
      throw new org.apache.kafka.common.errors.PolicyViolationException("max.message.bytes must not be greater than ${MOST_BYTES}");
  }
  public void configure(java.util.Map<String, ?> settings) {}
  public void close() {}
}`;

/** What Kafka's own validator for tests takes. */
export const unsignedToken = (seconds: number) =>
  `${[{ alg: "none" }, { sub: "varve", exp: Math.floor(Date.now() / 1000) + seconds }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".")}.`;

/** Clients that come through one of `relayed` go on using it, since the broker gives its `port` as its own. */
export async function startManagedKafka(relays: number) {
  const classes = folder({ "Policy.java": POLICY });
  execFileSync("javac", ["-proc:none", "-cp", join(await kafkaJars(), "*"), "Policy.java"], { cwd: classes });
  const address = async () => `127.0.0.1:${await freePort()}`;
  const oauth = await address();
  const relayed = [];
  while (relayed.length < relays) relayed.push({ target: await address(), port: await freePort() });
  const server = await startKafka({
    classPath: [classes],
    properties: {
      listeners: [`SASL_PLAINTEXT://${oauth}`, ...relayed.map(({ target }, at) => `R${at}://${target}`)].join(),
      "advertised.listeners": [
        `SASL_PLAINTEXT://${oauth}`,
        ...relayed.map(({ port }, at) => `R${at}://127.0.0.1:${port}`),
      ].join(),
      "listener.security.protocol.map": [
        ...["CONTROLLER", "PLAINTEXT", ...relayed.map((_, at) => `R${at}`)].map((name) => `${name}:PLAINTEXT`),
        "SASL_PLAINTEXT:SASL_PLAINTEXT",
      ].join(),
      "sasl.enabled.mechanisms": "OAUTHBEARER",
      "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config":
        'org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
      "create.topic.policy.class.name": "Policy",
    },
  });
  atEnd(server.stop);
  return { url: server.url, oauth, relayed };
}
