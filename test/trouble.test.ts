// Each service killed and paused under a stream, which must say so everywhere and then go on.
import { beforeAll, expect, test, vi } from "vitest";
import { subscribe } from "../lib/index.ts";
import { BUCKET } from "../lib/local/minio.ts";
import { Chain } from "./support/chain.ts";
import { atEnd, folder, kafkaFlags, start, statusOf, until, varve } from "./support/cli.ts";
import { startManagedKafka } from "./support/managed-kafka.ts";
import { describeWith, freshDatabase, services } from "./support/needs.ts";
import { nodeOf } from "./support/project.ts";
import { startRelay } from "./support/relay.ts";

const FATES = ["killed", "paused"] as const;
const it = test.concurrent;
vi.setConfig({ maxConcurrency: 12 });

async function stream(node, more: (string | number)[] = [], env = {}) {
  const running = start(["run", "--rpc", node.url, "--from", 0, "--raw-only", "--port", 0, ...more], {
    cwd: folder(),
    env,
  });
  await running.says(/console is at[\s\S]*following from/);
  const url = /console is at (http:[\w.:/]+)/.exec(running.stderr)[1];
  const get = (path: string) => fetch(url + path);
  const json = async (path: string) => (await get(path)).json();
  const waitFor = (check) => until(check, () => running.stderr);
  const reaches = (height: number) =>
    waitFor(
      async () => (await json("api/status")).chains[0].report?.safe_height === height && (await get("readyz")).ok,
    );

  /** In the log, /healthz, /readyz, /metrics and the page's data. */
  async function showsTrouble(service: string, isReachable = false) {
    await waitFor(async () => (await json("healthz")).troubles.some((trouble) => trouble.service === service));
    const [health, ready, metrics, page] = await Promise.all([
      json("healthz"),
      get("readyz"),
      get("metrics"),
      json("api/status"),
    ]);
    expect([health.status, ready.status]).toEqual(["waiting", 503]);
    expect(health.stages.map(({ state }) => state)).toContain("waiting");
    const text = await metrics.text();
    expect(text).toMatch(/^varve_problems\{.*\} [1-9]/m);
    expect(text).toContain(`service="${service}"} ${Number(isReachable)}`);
    expect(page.chains[0].report.findings).toContainEqual(expect.objectContaining({ level: "problem", service }));
    expect(running.stderr).toContain(`"service":"${service}"`);
  }
  return { running, reaches, showsTrouble };
}

async function through(relay, fate, service: string, chain: Chain, streaming) {
  await streaming.reaches(3);
  relay.become(fate);
  await streaming.showsTrouble(service);
  relay.become("up");
  chain.mine(2).finalize();
  await streaming.reaches(5);
}

describeWith(["kafka", "postgres", "s3", "javac"], "trouble", () => {
  let kafka: Awaited<ReturnType<typeof startManagedKafka>>;
  beforeAll(async () => {
    kafka = await startManagedKafka(3);
  });
  const newNode = () => nodeOf(new Chain().mine(3));
  async function kafkaRelay(at: number) {
    const relay = await startRelay(kafka.relayed[at].target, kafka.relayed[at].port);
    return { ...relay, flags: kafkaFlags().with(1, relay.url) };
  }

  it.for(FATES)("a node that is %s", async (fate) => {
    const node = await newNode();
    const relay = await startRelay(node.url);
    await through(relay, fate, "node", node.chain, await stream(relay));
  });

  it.for(FATES)("a broker that is %s, also for the library", async (fate) => {
    const [node, relay] = [await newNode(), await kafkaRelay(FATES.indexOf(fate))];
    const streaming = await stream(node, relay.flags);
    const [states, stop] = [[], new AbortController()];
    atEnd(() => stop.abort());
    const options = {
      brokers: relay.url,
      registry: services.registry,
      prefix: relay.flags[5],
      chainId: 31339,
      group: "app",
    };
    const reading = (async () => {
      for await (const event of subscribe({
        ...options,
        signal: stop.signal,
        onStatus: ({ state }) => states.push(state),
      }))
        if (event.kind === "safe" && event.block.number === 5) return;
    })();
    await until(() => states.includes("reading"));
    const become = (next) =>
      next === "up" ? until(() => states.includes("waiting")).then(() => relay.become(next)) : relay.become(next);
    await through({ become }, fate, "kafka", node.chain, streaming);
    await reading;
  });

  it("a stream ends on SIGTERM though its broker stays paused", async () => {
    const relay = await kafkaRelay(2);
    const { running, reaches } = await stream(await newNode(), relay.flags);
    await reaches(3);
    relay.become("paused");
    expect(await running.kill("SIGTERM")).toBe(0);
    expect(running.stderr).toMatch(/Stopping without waiting/);
  });

  it("a registry that is paused while the stream starts", async () => {
    const relay = await startRelay(services.registry);
    relay.become("paused");
    const flags = [...kafkaFlags().with(3, relay.url), "--rpc", (await newNode()).url];
    const running = start(["run", "--from", 0, "--until", 3, "--raw-only", ...flags], { cwd: folder() });
    await running.says(/"service":"registry"/);
    relay.become("up");
    await running.succeeds();
  });

  it.for(FATES)("a Postgres that is %s", async (fate) => {
    const [node, relay] = [await newNode(), await startRelay(await freshDatabase())];
    const streaming = await stream(node, ["--serve", "--db", relay.url]);
    await streaming.running.says(/the projector/);
    await through(relay, fate, "database", node.chain, streaming);
  });

  it.for(FATES)("an S3 that is %s", async (fate) => {
    const [node, relay] = [await newNode(), await startRelay(services.s3.env.AWS_ENDPOINT_URL)];
    const env = { ...services.s3.env, AWS_ENDPOINT_URL: relay.url, XDG_CACHE_HOME: folder() };
    await through(
      relay,
      fate,
      "lake",
      node.chain,
      await stream(node, ["--lake", `s3://${BUCKET}/trouble-${fate}`], env),
    );
  });

  it("a node that is far behind the lake, on a fork", async () => {
    const [node, lake] = [await nodeOf(new Chain().mine(30)), folder()];
    await varve(["backfill", "--rpc", node.url, "--lake", lake, "--blocks", "0:", "--raw-only", "--workers", 1]);
    const own = node.chain.reorg(20, 3);
    node.chain.finalized = 8;
    const status = await statusOf(lake, ["--rpc", node.url]);
    expect(status).toMatchObject({
      lake_lag: null,
      findings: expect.arrayContaining([expect.objectContaining({ service: "node" })]),
    });
    const { showsTrouble, reaches } = await stream(node, ["--lake", lake]);
    await showsTrouble("node", true);
    node.chain.restore(own);
    node.chain.mine(2).finalize();
    await reaches(32);
  });
});
