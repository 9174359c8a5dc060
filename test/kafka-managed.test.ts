// Kafka as companies run it: compressed, limited, behind OAuth, and now and then out of reach.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import kafkajs from "kafkajs";
import { beforeAll, expect, test, vi } from "vitest";
import { OutageError, subscribe } from "../lib/index.ts";
import { Retries } from "../lib/retries.ts";
import { explain } from "../lib/topics/failures.ts";
import { mskIam } from "../lib/topics/tokens.ts";
import { Chain } from "./support/chain.ts";
import { ask, atEnd, attempt, folder, kafkaFlags, start, until } from "./support/cli.ts";
import { MOST_BYTES, startManagedKafka, unsignedToken } from "./support/managed-kafka.ts";
import { describeWith, services } from "./support/needs.ts";
import { nodeOf } from "./support/project.ts";
import { startRelay } from "./support/relay.ts";
import { deployment } from "./support/stream.ts";

const CODECS = ["gzip", "snappy", "lz4", "zstd"];
const it = test.concurrent;

describeWith(["kafka", "javac"], "a managed broker", () => {
  let kafka: Awaited<ReturnType<typeof startManagedKafka>>;
  let admin: kafkajs.Admin;
  beforeAll(async () => {
    kafka = await startManagedKafka(1);
    admin = new kafkajs.Kafka({ brokers: [kafka.url], logLevel: kafkajs.logLevel.NOTHING }).admin();
    await admin.connect();
    atEnd(() => admin.disconnect());
  });

  /** With `config`, an operator has made the topics. */
  async function world(config?: Record<string, string>, options = {}) {
    const made = await deployment(options, { kafka: kafka.url, registry: services.registry });
    const configEntries = Object.entries(config ?? {}).map(([name, value]) => ({ name, value }));
    const topics = [made.topics.head, made.topics.final].map(({ name }) => ({ topic: name, configEntries }));
    if (config) await admin.createTopics({ topics, waitForLeaders: false });
    made.chain.mine(12).finalize();
    const flags = ["--rpc", made.node.url, "--lake", made.lake, "--prefix", topics[0].topic.split(".")[0]];
    const reach = (brokers = kafka.url) => [...flags, "--kafka", brokers, "--registry", services.registry];
    const run = (env = {}, brokers?: string) =>
      attempt(["run", "--from", 0, "--until", 12, "--raw-only", ...reach(brokers)], { env });
    return { ...made, reach, run };
  }

  // The broker takes each batch apart and compresses it anew, so Java's codecs judge both directions.
  it.for(CODECS)("what varve writes in %s is read, and so is a topic in the next codec", async (codec) => {
    const made = await world({ "compression.type": CODECS.at(CODECS.indexOf(codec) - 1) }, { transactions: 40 });
    expect(await made.run({ KAFKA_COMPRESSION: codec })).toMatchObject({ code: 0 });
    await Promise.all([made.expectFinal(12), made.expectLake(12)]);
  });

  it("topics are made within its cap on messages, by a client that logs in with OAuth", async () => {
    const requests: string[] = [];
    const issuer = createServer(async (request, response) => {
      requests.push(await text(request));
      const isKnown = request.headers.authorization === `Basic ${btoa("app:Planted5ecret")}`;
      response
        .writeHead(isKnown ? 200 : 401)
        .end(JSON.stringify(isKnown && { access_token: unsignedToken(600), expires_in: 600 }));
    });
    await once(issuer.listen(0, "127.0.0.1"), "listening");
    atEnd(() => issuer.close().closeAllConnections());
    const env = {
      KAFKA_SASL_TOKEN_URL: `http://127.0.0.1:${issuer.address().port}/token`,
      ...{ KAFKA_SASL_USERNAME: "app", KAFKA_SASL_PASSWORD: "Planted5ecret", KAFKA_SASL_SCOPE: "kafka" },
      KAFKA_SASL_EXTENSIONS: "logicalCluster=lkc-1, identityPoolId=pool-1",
    };
    const made = await world();
    expect(await made.run(env, kafka.oauth)).toMatchObject({ code: 0 });
    await made.expectLake(12);
    expect(requests).toEqual(["grant_type=client_credentials&scope=kafka"]);
    const resources = [{ type: 2, name: made.topics.head.name, configNames: ["max.message.bytes"] }];
    const [{ configEntries }] = (await admin.describeConfigs({ resources, includeSynonyms: false })).resources;
    expect(Number(configEntries[0].configValue)).toBe(MOST_BYTES - 12);

    const file = (token: string) => ({ KAFKA_SASL_TOKEN_FILE: join(folder({ token: `${token}\n` }), "token") });
    expect(await made.run(file(unsignedToken(600)), kafka.oauth)).toMatchObject({ code: 0 });
    for (const [wrong, cause] of [
      [{ ...env, KAFKA_SASL_PASSWORD: "Wrong5ecret" }, /gives no token \(HTTP 401\)/],
      [file(unsignedToken(-600)), /OAUTHBEARER.*KAFKA_SASL/],
    ] as const)
      expect(await made.run(wrong, kafka.oauth)).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
  });

  it("a small limit is worked within, and a row that passes it is named with it", async () => {
    const logsOf = (number: number) =>
      number === 12 ? [[{ address: `0x${"11".repeat(20)}`, topics: [], data: `0x${"00".repeat(30_000)}` }]] : [];
    const made = await world({ "max.message.bytes": "20000" }, { transactions: 20, logsOf });
    const cause = /The row log\/12\/0x\w+\/\d+ has 6\d{4} bytes, which is over the limit of 20000 .*KAFKA_COMPRESSION/;
    expect(await made.run()).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
    expect(await made.run({ KAFKA_COMPRESSION: "zstd" })).toMatchObject({ code: 0 });
    await made.expectFinal(12);
  });

  it("a deposed follower that comes back from an outage leaves its successor alone", async () => {
    const relay = await startRelay(kafka.relayed[0].target, kafka.relayed[0].port);
    const made = await world();
    const deposed = start(["follow", "--from", 0, "--poll", 100, ...made.reach(relay.url)]);
    await made.reaches("head", 12);
    relay.become("killed");
    await deposed.says(/is waiting/);
    const successor = made.follow();
    await successor.says(/resuming/);
    relay.become("up");
    expect(await deposed.exited).toBe(3);
    made.chain.mine(2);
    await made.reaches("head", 14);
    expect(successor.child.exitCode).toBe(null);
  });
});

describeWith(["kafka"], "Kafka", () => {
  it("a member that is stuck in its handler gives the chain up, and each says how it stands", async () => {
    const made = await deployment();
    made.chain.mine(6).finalize();
    await made.run("--until", 6).succeeds();
    const stop = new AbortController();
    atEnd(() => stop.abort());
    function member(handle: (number: number) => unknown) {
      const seen = { blocks: [], statuses: [] };
      const events = subscribe({
        ...{ brokers: services.kafka, registry: services.registry, prefix: made.topics.head.name.split(".")[0] },
        ...{ chainId: made.chain.chainId, group: "app", topic: "final", maxPollIntervalMs: 5000, signal: stop.signal },
        onStatus: (status) => seen.statuses.push(status),
      });
      (async () => {
        for await (const event of events)
          if (event.kind === "block" && seen.blocks.push(event.block.header.block_number))
            await handle(seen.blocks.at(-1));
      })();
      return seen;
    }
    let release: () => void;
    const stuck = member((number) => number === 3 && new Promise<void>((go) => (release = go)));
    await until(() => stuck.statuses.some(({ state, block, lag }) => state === "reading" && block === 2 && lag > 0));
    const other = member(() => {});
    await until(() => other.statuses.at(-1)?.block === 6);
    expect(other.statuses.at(-1)).toMatchObject({ state: "reading", lag: 0 });
    release();
    const told = stuck.statuses.length;
    await until(() => stuck.statuses.length > told + 3);
    expect([stuck.blocks, other.blocks, stuck.statuses.at(-1).state]).toEqual([[0, 1, 2, 3], [3, 4, 5, 6], "standby"]);
  });

  it("a chain with no id whose node is away holds up no other, and joins when it is back", async () => {
    const nodes = await Promise.all([7001, 7002].map((chainId) => nodeOf(new Chain({ chainId }).mine(3))));
    const relay = await startRelay(nodes[1].url);
    relay.become("killed");
    const cwd = folder({ "varve.yaml": `chains: [{ rpc: "${nodes[0].url}" }, { rpc: "${relay.url}" }]` });
    const run = start(["run", "--from", 0, "--until", 3, "--raw-only", ...kafkaFlags()], { cwd });
    await run.says(/Chain 7001: the sink/);
    relay.become("up");
    await run.succeeds();
    const rows = await ask(
      join(cwd, "warehouse"),
      "SELECT chain_id, count(*) AS blocks FROM raw_blocks GROUP BY 1 ORDER BY 1",
    );
    expect(rows).toEqual([7001, 7002].map((chain_id) => ({ chain_id, blocks: 4 })));
  });
});

test("MSK's token is a request that AWS's signer has signed", async () => {
  vi.stubEnv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    .stubEnv("AWS_SECRET_ACCESS_KEY", "example")
    .stubEnv("AWS_PROFILE", undefined);
  const url = new URL(Buffer.from(await mskIam("eu-west-1")().finally(vi.unstubAllEnvs), "base64url").toString());
  expect([url.host, url.searchParams.get("Action")]).toEqual([
    "kafka.eu-west-1.amazonaws.com",
    "kafka-cluster:Connect",
  ]);
  expect(url.searchParams.get("X-Amz-Credential")).toMatch(/^AKIDEXAMPLE\/\d{8}\/eu-west-1\/kafka-cluster\//);
});

test("an error that is not known to pass ends the work after ten tries, and a lost connection never does", async () => {
  const stopped = AbortSignal.abort();
  async function triesOf(error: Error) {
    const retries = new Retries("gate", 1);
    for (let tries = 1; tries <= 30; tries++) {
      // The signal only cuts the wait short.
      const outcome = await retries.after(explain(error, "a topic"), stopped).catch((thrown) => thrown);
      if (outcome.name !== "AbortError") return [tries, outcome instanceof OutageError];
    }
  }
  expect(await triesOf(new kafkajs.KafkaJSNotImplemented("A codec of the future"))).toEqual([10, false]);
  expect(await triesOf(new kafkajs.KafkaJSConnectionError("Connection refused"))).toBeUndefined();
});
