import { createHash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { paginateListObjectsV2, S3 } from "@aws-sdk/client-s3";
import pMap from "p-map";
import { beforeAll, expect, test, vi } from "vitest";
import { BUCKET as Bucket, startMinio } from "../lib/local/minio.ts";
import { openStorage } from "../lib/storage/storage.ts";
import { ask, atEnd, attempt, folder, publishedFiles, start, statusOf, until, varve } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";
import { startProxy } from "./support/proxy.ts";
import { CONTENTS, contentsOf, servedChain } from "./support/served-chain.ts";

const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");
const BATCHES = { "varve.yaml": "chains: [{ batches: [{ from: 0, size: 8 }] }]" };

describeWith(["s3"], "a lake on S3", async () => {
  const { env } = services.s3!;
  const store = env.AWS_ENDPOINT_URL!;
  const own = { ...env, XDG_CACHE_HOME: folder(), AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" };
  /** A machine with an empty cache. */
  const machine = (more = {}) => ({
    cwd: folder(BATCHES),
    env: { ...env, XDG_CACHE_HOME: folder(), AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: undefined, ...more },
  });
  for (const [name, value] of Object.entries(own)) vi.stubEnv(name, value);
  const s3 = new S3({ forcePathStyle: true });
  const node = await servedChain(25);
  const backfill = (lake: string) => [
    "backfill",
    "--rpc",
    node.url,
    "--blocks",
    "0:25",
    "--workers",
    1,
    "--lake",
    lake,
  ];
  const urlOf = (name: string) => `s3://${Bucket}/${name}`;
  const [lake, disk] = [urlOf("whole"), folder()];

  async function keysUnder(Prefix: string) {
    const keys = [];
    for await (const page of paginateListObjectsV2({ client: s3 }, { Bucket, Prefix })) {
      keys.push(...(page.Contents ?? []).map(({ Key }) => Key!));
    }
    return keys;
  }
  const bytesOf = async (Key: string) => (await s3.getObject({ Bucket, Key })).Body!.transformToByteArray();
  async function published(name: string) {
    const paths = (await keysUnder(`${name}/`)).map((key) => key.slice(name.length + 1));
    const tables = paths.filter((path) => !path.startsWith("_"));
    return Object.fromEntries(await pMap(tables, async (path) => [path, sha256(await bytesOf(`${name}/${path}`))]));
  }

  beforeAll(async () => {
    const [{ stderr }] = await Promise.all([varve(backfill(lake), machine()), varve(backfill(disk), machine())]);
    expect(stderr).not.toMatch(/warning/i);
  });

  test.concurrent("a profile's region signs the requests", async () => {
    const regions = new Set<string>();
    const proxy = await startProxy(store, ({ headers }) => void regions.add(headers.authorization.split("/")[2]));
    const AWS_CONFIG_FILE = join(folder({ config: "[default]\nregion = eu-north-1\n" }), "config");
    const unset = { AWS_REGION: undefined, AWS_DEFAULT_REGION: undefined, AWS_PROFILE: undefined };
    await attempt(
      ["status", "--lake", urlOf("none")],
      machine({ ...unset, AWS_CONFIG_FILE, AWS_ENDPOINT_URL: proxy.url }),
    );
    expect([...regions]).toEqual(["eu-north-1"]);
  });

  test.concurrent("holds the same paths and bytes as one on disk", async () => {
    expect(Object.keys(publishedFiles(disk))).toContain("raw_logs/chain_id=31339/dt=2024-01-02/000000000016.parquet");
    expect(await published("whole")).toEqual(publishedFiles(disk));
  });

  test.concurrent("serves the commands that read", async () => {
    const reader = machine();
    const output = async (...args: string[]) => (await varve([...args, "--lake", lake], reader)).stdout;
    expect(await ask(lake, CONTENTS, reader)).toEqual([contentsOf(node.chain, 24)]);
    expect(await output("find", "12")).toContain(node.chain.blocks[12]!.block.hash);
    expect(await output("catalog", "--for", "duckdb")).toContain(`${lake}/raw_logs/chain_id=31339/dt=2024-01-01/`);
    await output("verify", "--rebuild");
  });

  test.concurrent("fetches only the date that a query names, and nothing twice", async () => {
    const proxy = await startProxy(store);
    const reader = machine({ AWS_ENDPOINT_URL: proxy.url });
    const fetched = () => proxy.seen.splice(0).filter((request) => !request.includes("list-type="));
    const sql = "SELECT count(*) n FROM raw_blocks WHERE dt = '2024-01-02'";
    expect(await ask(lake, sql, reader)).toEqual([{ n: 10 }]);
    const files = fetched().flatMap((request) => /whole\/(.*)\/\d+\.parquet/.exec(request)?.[1] ?? []);
    expect(files).toEqual(Array(2).fill("raw_blocks/chain_id=31339/dt=2024-01-02"));
    expect(await ask(lake, sql, reader)).toEqual([{ n: 10 }]);
    expect(await statusOf(lake, [], reader)).toMatchObject({ lake_height: 24, published_dates: 2 });
    expect(fetched()).toEqual([]);
  });

  test.concurrent("is read with a home that cannot be written", async () => {
    const reader = machine({ HOME: "/dev/null", XDG_CACHE_HOME: "", TMPDIR: folder() });
    expect(await ask(lake, CONTENTS, reader)).toEqual([contentsOf(node.chain, 24)]);
  });

  test.concurrent("loses nothing when a writer is killed in the middle of publishing", async () => {
    const proxy = await startProxy(store, ({ headers, url }) => {
      return headers["x-amz-copy-source"] && url!.includes("/raw_logs/") && killed.kill();
    });
    const killed = start(backfill(urlOf("killed")), machine({ AWS_ENDPOINT_URL: proxy.url }));
    expect(await killed.exited, killed.stderr).toBe(null);
    await varve(backfill(urlOf("killed")), machine());
    expect(await published("killed")).toEqual(publishedFiles(disk));
    expect(await keysUnder("killed/_open/chain_id=31339/dt=2024-01-01")).toEqual([]);
  });

  test.concurrent("takes shards from several machines, a later build, a repair and a rewind", async () => {
    const shared = urlOf("shards");
    const shard = (index: number) => varve([...backfill(shared), "--raw-only", "--shard", `${index}/2`], machine());
    await Promise.all([shard(0), shard(1)]);
    const builder = machine();
    await varve(["build", "--lake", shared], builder);
    expect(await published("shards")).toEqual(publishedFiles(disk));

    // The builder's cache holds good copies of both.
    const [spoilt, lost] = ["raw_logs", "decoded_transfers"].map(
      (table) => `${table}/chain_id=31339/dt=2024-01-01/000000000000.parquet`,
    );
    await s3.putObject({ Bucket, Key: `shards/${spoilt}`, Body: "PAR1" });
    await s3.deleteObject({ Bucket, Key: `shards/${lost}` });
    const { code, stdout } = await attempt(["verify", "--lake", shared], builder);
    expect(stdout).toContain(`${spoilt} does not match its checksum`);
    expect(stdout).toContain(`${lost} is missing`);
    expect(code).toBe(1);
    await varve(["verify", "--repair", "--rpc", node.url, "--lake", shared], builder);
    expect(await published("shards")).toEqual(publishedFiles(disk));

    await varve(["rewind", "--to-block", 13, "--yes", "--lake", shared], builder);
    expect(await ask(shared, CONTENTS, machine())).toEqual([contentsOf(node.chain, 13)]);
  }, 300_000);

  test.concurrent("lists more keys than a page holds", async () => {
    const keys = Array.from({ length: 1001 }, (_, at) => `many/${1000 + at}/record`);
    await pMap(keys, (key) => s3.putObject({ Bucket, Key: `paged/${key}`, Body: "1" }), { concurrency: 16 });
    const storage = await openStorage(urlOf("paged"));
    expect((await storage.list("many/")).map(({ key }) => key)).toEqual(keys);
    expect(await storage.folders("many/")).toHaveLength(1001);
  });

  test.concurrent("uploads a large file in parts", async () => {
    const bytes = randomBytes(17 * 2 ** 20);
    const storage = await openStorage(urlOf("large"));
    await storage.upload(join(folder({ file: bytes }), "file"), "staged", sha256(bytes));
    expect((await s3.headObject({ Bucket, Key: "large/staged" })).ETag).toMatch(/-2"$/);
    await storage.place("table", { placed: "staged" });
    expect(sha256(readFileSync(await storage.fetch("table/placed", sha256(bytes), true)))).toBe(sha256(bytes));
  });

  test.concurrent("writes a record again that met a conflicting write", async () => {
    let conflicts = 2;
    const proxy = await startProxy(store, ({ url, method }, response) => {
      const isRecord = method === "PUT" && url!.includes("/_meta/");
      const conflict = "<Error><Code>ConditionalRequestConflict</Code></Error>";
      return isRecord && conflicts-- > 0 && response.writeHead(409).end(conflict);
    });
    const args = ["backfill", "--rpc", node.url, "--blocks", "0:3", "--raw-only", "--lake", urlOf("conflict")];
    await varve(args, machine({ AWS_ENDPOINT_URL: proxy.url }));
    expect(conflicts).toBeLessThan(0);
  });

  test.concurrent("keeps a stream waiting while the store is away", async () => {
    const [minio, live] = await Promise.all([startMinio(), servedChain(12)]);
    atEnd(minio.stop);
    const writer = machine(minio.env);
    const stream = start(["run", "--rpc", live.url, "--from", 0, "--until", 24, "--raw-only", "--lake", lake], writer);
    await stream.says(/following from block 0/);
    await minio.halt();
    live.chain.mine(13).finalize();
    await until(() => stream.stderr.includes("is waiting") || stream.child.exitCode !== null);
    await minio.resume();
    await stream.succeeds();
    expect(await ask(lake, CONTENTS, machine(minio.env))).toEqual([contentsOf(live.chain, 24)]);
  });

  const KEY = "Planted5ecret";
  const answering = async (status: number, body: string) =>
    (await startProxy(store, (_, response) => response.writeHead(status).end(body))).url;
  const careless = await startProxy(store, ({ method }, response) => method === "PUT" && response.end());
  const echoing = await answering(400, `<Error><Code>InvalidToken</Code><Message>Not ${KEY}</Message></Error>`);
  test.concurrent.each([
    ["a wrong secret", lake, { AWS_SECRET_ACCESS_KEY: KEY }, 1, /SignatureDoesNotMatch.*AWS_SECRET_ACCESS_KEY/],
    ["a missing bucket", "s3://absent/lake", {}, 1, /bucket does not exist.*--lake/],
    ["a store that ignores conditions", lake, { AWS_ENDPOINT_URL: careless.url }, 1, /conditional writes/],
    ["a store that refuses them", lake, { AWS_ENDPOINT_URL: await answering(501, "") }, 1, /conditional writes/],
    ["a store that quotes the token", lake, { AWS_ENDPOINT_URL: echoing, AWS_SESSION_TOKEN: KEY }, 1, /InvalidToken/],
    ["a web server", lake, { AWS_ENDPOINT_URL: await answering(404, "<html><p>No") }, 1, /AWS_ENDPOINT_URL/],
    ["TLS to a plain store", lake, { AWS_ENDPOINT_URL: store.replace("http", "https") }, 1, /scheme of AWS_ENDPOINT/],
    ["an endpoint with no scheme", lake, { AWS_ENDPOINT_URL: store.slice(7) }, 2, /AWS_ENDPOINT_URL must be/],
    ["keys in the lake's URL", `s3://user:${KEY}@varve/lake`, {}, 2, /s3:\/\/bucket\/prefix/],
    ["a slash too few", "s3:/varve/lake", {}, 2, /s3:\/\/bucket\/prefix/],
    ["a cache size in words", lake, { VARVE_CACHE_MB: "lots" }, 2, /VARVE_CACHE_MB/],
  ])("explains %s in one line", async (_, location, more, status, message) => {
    const { code, stderr } = await attempt(backfill(location), machine(more));
    expect(stderr).toMatch(message);
    expect(stderr).toMatch(/^varve: .*\n$/);
    expect(stderr).not.toContain(KEY);
    expect(code).toBe(status);
  });
});
