import { once } from "node:events";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import pLimit from "p-limit";
import { WebSocket } from "ws";
import { keepUrlSecret } from "../secrets.ts";
import {
  type Headers,
  MAX_REPLY_BYTES,
  proxyFor,
  type Response,
  TIMEOUT_MS,
  type Transport,
  USER_AGENT,
} from "./transport.ts";

/** Providers limit connections. */
const MOST_SOCKETS = 4;
const SUBSCRIBE = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "eth_subscribe", params: ["newHeads"] });

/** A socket carries one request at a time, so that a reply needs no routing and an error with no id finds its caller. */
export function connectWebSocket(url: string, given: Headers): Transport {
  const sockets = new Set<WebSocket>();
  const idle = new Set<WebSocket>();
  const limit = pLimit(MOST_SOCKETS);
  const proxy = proxyFor(url);
  keepUrlSecret(proxy);
  const options = {
    maxPayload: MAX_REPLY_BYTES,
    handshakeTimeout: TIMEOUT_MS,
    headers: { ...USER_AGENT, ...given },
    agent: proxy ? new HttpsProxyAgent(proxy) : undefined,
    // Through the proxy's tunnel, a host that is an IP address would be checked as "localhost".
    checkServerIdentity: ((_: string, peer: PeerCertificate) =>
      checkServerIdentity(new URL(url).hostname.replace(/[[\]]/g, ""), peer)) as never,
  };
  let watcher: WebSocket | undefined;
  let listener = (): void => {};

  function open(): WebSocket {
    const socket = new WebSocket(url, options);
    sockets.add(socket);
    // An error is followed by `close`, which is what the callers wait for.
    return socket.on("error", () => {}).on("close", () => sockets.delete(socket) && idle.delete(socket));
  }

  async function send(body: string): Promise<Response> {
    const socket = idle.values().next().value ?? open();
    if (!idle.delete(socket)) await once(socket, "open");
    const timer = setTimeout(() => socket.terminate(), TIMEOUT_MS);
    return new Promise<Response>((resolve, reject) => {
      const lost = (): void => reject(new Error("the socket closed before the reply"));
      socket.once("close", lost).once("message", (data) => {
        idle.add(socket.off("close", lost));
        resolve({ status: 200, text: data.toString() });
      });
      socket.send(body);
    }).finally(() => clearTimeout(timer));
  }

  return {
    send: (body) => limit(send, body),
    watch(onHead) {
      listener = onHead;
      if (watcher && sockets.has(watcher)) return;
      const socket = open();
      watcher = socket.on("open", () => socket.send(SUBSCRIBE)).on("message", () => listener());
    },
    close() {
      for (const socket of sockets) socket.terminate();
    },
  };
}
