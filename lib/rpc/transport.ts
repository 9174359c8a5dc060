import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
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

/** Replies land in buffers that are used again, since fresh memory costs a page fault for every 4 KB. */
const spare: Buffer[] = [];
const readBuffer = Buffer.allocUnsafeSlow(1 << 19);
const MOST_SPARES = 8;
const MOST_SPARE_BYTES = 8 * 2 ** 20;

export async function connect(url: string): Promise<Transport> {
  if (/^ws/i.test(url)) return (await import("./websocket.ts")).connectWebSocket(url);
  const isRemote = /^https/i.test(url);
  const { Agent, request } = await import(isRemote ? "node:https" : "node:http");
  const zlib = isRemote ? await import("node:zlib") : undefined;
  const agent = new Agent({ keepAlive: true });
  const { createConnection } = agent;
  // Left alone, a socket allocates 64 KB for each read. The HTTP parser copies what it keeps, so one buffer serves all.
  agent.createConnection = (options: object, ...rest: unknown[]): Socket => {
    const callback = (bytes: number): void => void socket.emit("data", readBuffer.subarray(0, bytes));
    const socket: Socket = createConnection.call(
      agent,
      { ...options, onread: { buffer: readBuffer, callback } },
      ...rest,
    );
    return socket;
  };
  // Compression pays over the internet; a node next door would only spend its CPU on it.
  const headers = { "content-type": "application/json", ...(zlib && { "accept-encoding": "gzip" }) };

  const send = (body: string): Promise<Response> =>
    new Promise<Response>((resolve, reject) => {
      const outgoing = request(url, { method: "POST", agent, headers }, (incoming: IncomingMessage) => {
        const isZipped = zlib && incoming.headers["content-encoding"] === "gzip";
        const stream: Readable = isZipped ? incoming.on("error", reject).pipe(zlib.createGunzip()) : incoming;
        let received: Buffer | undefined;
        let bytes = 0;
        stream.on("error", reject).on("data", (chunk: Buffer) => {
          if (bytes + chunk.length > MAX_REPLY_BYTES) {
            resolve({ status: 413, text: `the reply is over ${MAX_REPLY_BYTES / 2 ** 20} MB` });
            return void outgoing.destroy();
          }
          received ??= spare.pop() ?? Buffer.allocUnsafeSlow(1 << 16);
          if (bytes + chunk.length > received.length) received = Buffer.concat([received], 2 * (bytes + chunk.length));
          bytes += chunk.copy(received, bytes);
        });
        stream.on("end", () => {
          // All that varve keeps of a reply is ASCII, and Node makes a large Latin-1 string without mapping new memory.
          const text = received?.toString("latin1", 0, bytes) ?? "";
          if (received && received.length <= MOST_SPARE_BYTES && spare.length < MOST_SPARES) spare.push(received);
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
