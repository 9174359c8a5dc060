import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../lib/local/machine.ts";
import { keepUrlSecret, scrub } from "../lib/secrets.ts";
import { attempt, folder, varve } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";
import { startProxy } from "./support/proxy.ts";
import { servedChain } from "./support/served-chain.ts";

const KEY = "Planted5ecret";

test.each([
  ["https://node.example/v2/path-key", "path-key"],
  ["https://node.example/?apikey=query-key", "query-key"],
  ["https://node.example/?bare-key", "bare-key"],
  ["https://host-key.node.example/", "host-key"],
  ["https://node.example/escaped%2Fkey", "escaped/key"],
  ["postgres://user:p%40ss@db.example/", "p@ss"],
  ["postgres://user:100%pure@db.example/", "100%pure"],
  ["https://Aladdin:open%20sesame@node.example/", "QWxhZGRpbjpvcGVuIHNlc2FtZQ=="],
])("the key of %s is scrubbed", (url, key) => {
  keepUrlSecret(url);
  expect(scrub(`${key} is refused`)).toBe("*** is refused");
});

describeWith(["kafka", "postgres", "s3"], "a key in a setting", async () => {
  const node = await servedChain(3);
  const closed = `127.0.0.1:${await freePort()}`;
  const quoting = async (status: number) => {
    const { url } = await startProxy(node.url, ({ url, headers }, response) => {
      const message = `${url} ${headers.authorization} ${atob(headers.authorization?.split("Basic ")[1] ?? "")}`;
      return response.writeHead(status).end(JSON.stringify({ id: 1, message, error: { code: -32000, message } }));
    });
    return url.slice("http://".length);
  };
  const keyed = (host: string, scheme = "http") => `${scheme}://user:${KEY}@${host}/v2/${KEY}?key=${KEY}`;
  const backfill = (rpc: string) => ["backfill", "--blocks", "0:3", "--raw-only", "--patience", 1, "--rpc", rpc];
  const gate = (brokers: string, registry: string) => [
    "gate",
    "--chain",
    7,
    "--kafka",
    brokers,
    "--registry",
    registry,
  ];
  const postgres = new URL(services.postgres!).host;
  const s3 = { ...services.s3!.env, AWS_ACCESS_KEY_ID: KEY, AWS_SECRET_ACCESS_KEY: KEY, XDG_CACHE_HOME: folder() };

  test.concurrent.each([
    ["a node that is away", backfill(keyed(closed))],
    ["a WebSocket that is away", backfill(keyed(closed, "ws"))],
    ["a node that quotes it in a refusal", backfill(keyed(await quoting(401)))],
    ["a node that quotes it in an error", backfill(keyed(await quoting(200)))],
    ["a node's URL that does not parse", backfill(keyed("127.0.0.1:port"))],
    ["a login in the brokers", gate(`user:${KEY}@${closed}`, services.registry!)],
    ["a registry that is away", gate(services.kafka!, keyed(closed))],
    ["a registry that quotes it", gate(services.kafka!, keyed(await quoting(500)))],
    ["a database that is away", [...backfill(node.url), "--db", keyed(closed, "postgres")]],
    ["a database that refuses", [...backfill(node.url), "--db", keyed(postgres, "postgres")]],
    ["a database in another notation", [...backfill(node.url), "--db", `host=127.0.0.1 password=${KEY}`]],
    ["a store that refuses", ["status", "--lake", "s3://varve/lake"], s3],
    ["a store that is away", ["status", "--lake", "s3://varve/lake"], { ...s3, AWS_ENDPOINT_URL: keyed(closed) }],
    ["a mistyped flag", ["status", `--rcp=${keyed(closed)}`]],
    ["a URL for a number", ["status", "--chain", keyed(closed)]],
  ])("is not shown for %s", async (_, args, more = {}) => {
    const env = { LOG_LEVEL: "debug", VARVE_PREFIX: "secrets", ...more };
    const { code, stdout, stderr } = await attempt(args, { cwd: folder(), env });
    expect(code).not.toBe(0);
    expect(stderr).not.toMatch(/fault in varve/);
    expect(stdout + stderr).not.toMatch(new RegExp(`${KEY}|${btoa(`user:${KEY}`)}`, "i"));
  });

  test.concurrent("is not in the lake", async () => {
    const lake = folder();
    await varve([...backfill(keyed(new URL(node.url).host)), "--lake", lake]);
    const files = readdirSync(lake, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    expect(files.map(({ parentPath, name }) => readFileSync(join(parentPath, name))).join()).not.toContain(KEY);
  });
});
