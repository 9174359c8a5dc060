// A broker that wants TLS from a private authority, a login and ACLs.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Kafka, logLevel } from "kafkajs";
import { startKafka } from "../../lib/local/kafka.ts";
import { freePort } from "../../lib/local/machine.ts";
import { atEnd, folder } from "./cli.ts";
// Mends the timer of kafkajs that newer Nodes warn about.
import "../../lib/topics/internals.ts";

export const PASSWORD = "right p@ss:word";
const SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
const PLAIN = `org.apache.kafka.common.security.plain.PlainLoginModule required user_varve="${PASSWORD}";`;

export function makeCertificates() {
  const cwd = folder();
  const issue = (name: string, ...more: string[]) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
    const args = ["req", "-x509", ...key, "-subj", `/CN=${name}`, "-out", `${name}.pem`, ...more];
    execFileSync("openssl", args, { cwd, stdio: "pipe" });
  };
  issue("ca");
  issue("broker", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1");
  issue("varve", "-CA", "ca.pem", "-CAkey", "ca.key");
  return (name: string) => join(cwd, name);
}

/** Its one user, `varve`, logs in on `sasl` by password or on `mutual` by certificate. `admin` may do anything. */
export async function startSecuredKafka() {
  const pathOf = makeCertificates();
  const pem = (name: string) => readFileSync(pathOf(name), "utf8");
  const [sasl, mutual] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const server = await startKafka({
    formatArgs: [256, 512].flatMap((bits) => ["--add-scram", `SCRAM-SHA-${bits}=[name=varve,password="${PASSWORD}"]`]),
    properties: {
      listeners: `SASL_SSL://${sasl},SSL://${mutual}`,
      "ssl.keystore.type": "PEM",
      "ssl.keystore.key": pem("broker.key"),
      "ssl.keystore.certificate.chain": pem("broker.pem"),
      "ssl.truststore.type": "PEM",
      "ssl.truststore.certificates": pem("ca.pem"),
      "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
      "listener.name.ssl.ssl.client.auth": "required",
      "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
      "listener.name.sasl_ssl.plain.sasl.jaas.config": PLAIN,
      "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": SCRAM,
      "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM,
      "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
      "super.users": "User:ANONYMOUS",
    },
  });
  atEnd(server.stop);
  const admin = new Kafka({ brokers: [server.url], logLevel: logLevel.NOTHING }).admin();
  await admin.connect();
  atEnd(() => admin.disconnect());
  return { sasl, mutual, admin, pathOf, pem };
}
