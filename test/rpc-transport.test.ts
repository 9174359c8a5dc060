// What lies between varve and a node: headers, redirects, proxies and WebSockets.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as httpServer } from "node:http";
import { createServer as httpsServer } from "node:https";
import { connect as tcp } from "node:net";
import { json } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { connect } from "../lib/rpc/transport.ts";
import { Chain } from "./support/chain.ts";
import { atEnd, attempt, folder, until, varve } from "./support/cli.ts";
import { describeWith } from "./support/needs.ts";
import { answer } from "./support/node.ts";
import { nodeOf } from "./support/project.ts";
import { startProxy } from "./support/proxy.ts";
import { makeCertificates } from "./support/secured-kafka.ts";

const KEY = "Planted5ecret";
const chain = new Chain().mine(3).finalize();
const node = await nodeOf(chain);
const BACKFILL = ["backfill", "--blocks", "0:3", "--raw-only", "--workers", 1];
const HEADERS = `headers: { X-Api-Key: "\${KEY}" }`;
const project = (entry: string, env = {}) => ({
  cwd: folder({ "varve.yaml": `chains: { ${entry} }`, ".env": `\ufeff# The node\r\n  \r\nexport KEY="${KEY}"\r\n` }),
  env,
});
const replyTo = (body) => JSON.stringify([body].flat().map((call) => ({ id: call.id, result: answer(chain, call) })));

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

async function watched(intercept?) {
  const headers = [];
  const { url } = await startProxy(
    node.url,
    (request, response) => headers.push(request.headers) && intercept?.(request, response),
  );
  return { url, sent: (name: string) => [...new Set(headers.map((each) => each[name]))] };
}

describe.concurrent("a node behind a gateway", () => {
  test("gets a User-Agent, and the file's headers with the variables of .env", async () => {
    const gateway = await watched();
    await varve(BACKFILL, project(`rpc: ${gateway.url}, ${HEADERS}`));
    expect([gateway.sent("user-agent"), gateway.sent("x-api-key")]).toEqual([["varve"], [KEY]]);
  });

  test("the environment beats .env, and a node that replaces the file's gets no header of it", async () => {
    const [own, other] = [await watched(), await watched()];
    await varve(BACKFILL, project(`rpc: "\${ETH_RPC_URL}", ${HEADERS}`, { ETH_RPC_URL: own.url, KEY: "exported" }));
    await varve([...BACKFILL, "--rpc", other.url], project(`rpc: ${own.url}, ${HEADERS}`));
    expect([own.sent("x-api-key"), other.sent("x-api-key")]).toEqual([["exported"], [undefined]]);
  });

  test("a header that it quotes is scrubbed", async () => {
    const gateway = await watched((_, response) => response.writeHead(401).end(`bad token ${KEY}`));
    const { code, stderr } = await attempt(
      BACKFILL,
      project(`rpc: ${gateway.url}, headers: { Authorization: "Bearer \${KEY}" }`),
    );
    expect([code, stderr]).toEqual([1, expect.stringMatching(/HTTP 401: bad token \*\*\*.*its key/)]);
  });

  test.each([301, 307, 308])("a %i on the same host is followed with the key", async (status) => {
    const gateway = await watched(
      ({ url }, response) => url === "/old" && response.writeHead(status, { location: "/new" }).end(),
    );
    await varve(BACKFILL, project(`rpc: ${gateway.url}/old, ${HEADERS}`));
    expect(gateway.sent("x-api-key")).toEqual([KEY]);
  });

  test("another host gets no header, no login, and no path with a key", async () => {
    const other = await watched();
    const gateway = await watched(({ url }, response) => response.writeHead(308, { location: other.url + url }).end());
    const refused = await attempt(BACKFILL, project(`rpc: ${gateway.url}/v2/${KEY}`));
    expect([refused.code, refused.stderr]).toEqual([1, expect.stringMatching(/redirects to 127.* may be a key/)]);
    expect(other.sent("host")).toEqual([]);
    await varve(BACKFILL, project(`rpc: "${gateway.url.replace("//", `//me:${KEY}@`)}", ${HEADERS}`));
    expect(gateway.sent("authorization")).toContain(`Basic ${btoa(`me:${KEY}`)}`);
    expect([other.sent("x-api-key"), other.sent("authorization")]).toEqual([[undefined], [undefined]]);
  });

  test("a WebSocket wakes the listener that came last", async () => {
    const server = httpServer();
    const sockets = new WebSocketServer({ server });
    const transport = await connect(`ws://${await listening(server)}`);
    atEnd(() => transport.close());
    const woken: string[] = [];
    for (const name of ["before a retry", "after it"]) transport.watch(() => woken.push(name));
    await until(() => sockets.clients.size > 0);
    for (const socket of sockets.clients) socket.send("{}");
    await until(() => woken.length > 0);
    expect(woken).toEqual(["after it"]);
  });
});

describeWith(["openssl"], "HTTPS_PROXY", () => {
  test.concurrent.each(["https", "wss"])("carries %s, but not to a host in NO_PROXY", async (scheme) => {
    const pathOf = makeCertificates();
    const tls = { key: readFileSync(pathOf("broker.key")), cert: readFileSync(pathOf("broker.pem")) };
    const server = httpsServer(tls, async (request, response) =>
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(replyTo(await json(request)))),
    );
    new WebSocketServer({ server }).on("connection", (socket) =>
      socket.on("message", (data) => socket.send(replyTo(JSON.parse(String(data))))),
    );
    const target = await listening(server);
    const tunnels = new Set<string>();
    const proxy = httpServer().on("connect", ({ url }, socket) => {
      tunnels.add(url);
      const onward = tcp(server.address().port, "127.0.0.1").on("error", () => socket.destroy());
      socket.on("error", () => onward.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(onward).pipe(socket);
    });
    const address = `http://${await listening(proxy)}`;
    const env = (except: string) => ({
      ...{ NODE_EXTRA_CA_CERTS: pathOf("ca.pem"), HTTPS_PROXY: address, NO_PROXY: except },
      ...{ https_proxy: undefined, no_proxy: undefined },
    });
    await varve(BACKFILL, project(`rpc: ${scheme}://${target}`, env("example.test,127.0.0.1")));
    expect([...tunnels]).toEqual([]);
    await varve(BACKFILL, project(`rpc: ${scheme}://${target}`, env("example.test")));
    expect([...tunnels]).toEqual([target]);
  });
});
