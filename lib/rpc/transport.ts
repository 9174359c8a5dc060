import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";

export const MAX_REPLY_BYTES = 256 * 2 ** 20;
export const TIMEOUT_MS = 30_000;

export interface Response {
  status: number;
  retryAfter?: string;
  text: string;
}

/** Carries one JSON-RPC request and its reply. Failing to get a whole reply is a rejection. */
export interface Transport {
  send(body: string): Promise<Response>;
  /** Calls `onHead` on each new head, where the protocol can push. */
  watch?(onHead: () => void): void;
  close(): void;
}

export const TOO_LARGE: Response = { status: 413, text: `the reply is over ${MAX_REPLY_BYTES / 2 ** 20} MB` };

export async function connect(url: string): Promise<Transport> {
  if (/^ws/i.test(url)) return (await import("./websocket.ts")).connectWebSocket(url);
  const isRemote = /^https/i.test(url);
  const { Agent, request } = await import(isRemote ? "node:https" : "node:http");
  const zlib = isRemote ? await import("node:zlib") : undefined;
  const agent = new Agent({ keepAlive: true });
  // Compression pays over the internet; a node next door would only spend its CPU on it.
  const headers = { "content-type": "application/json", ...(zlib && { "accept-encoding": "gzip" }) };

  const send = (body: string): Promise<Response> =>
    new Promise<Response>((resolve, reject) => {
      const outgoing = request(url, { method: "POST", agent, headers }, (incoming: IncomingMessage) => {
        const isZipped = zlib && incoming.headers["content-encoding"] === "gzip";
        const stream: Readable = isZipped ? incoming.on("error", reject).pipe(zlib.createGunzip()) : incoming;
        const chunks: Buffer[] = [];
        let bytes = 0;
        stream.on("error", reject).on("data", (chunk: Buffer) => {
          chunks.push(chunk);
          bytes += chunk.length;
          if (bytes <= MAX_REPLY_BYTES) return;
          resolve(TOO_LARGE);
          outgoing.destroy();
        });
        stream.on("end", () => {
          const text = Buffer.concat(chunks, bytes).toString();
          resolve({ status: incoming.statusCode!, retryAfter: incoming.headers["retry-after"], text });
        });
      });
      const timer = setTimeout(() => outgoing.destroy(new Error(`no reply in ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS);
      outgoing
        .on("close", () => clearTimeout(timer))
        .on("error", reject)
        .end(body);
    });

  return { send, close: () => agent.destroy() };
}
