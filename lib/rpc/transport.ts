import { getProxyForUrl } from "proxy-from-env";

export const MAX_REPLY_BYTES = 256 * 2 ** 20;
export const TIMEOUT_MS = 30_000;

export type Headers = Record<string, string>;

export interface Response {
  status: number;
  retryAfter?: string;
  text: string;
}

/** Carries one JSON-RPC request and its reply. Failing to get a whole reply is a rejection. */
export interface Transport {
  send(body: string): Promise<Response>;
  /** Calls `onHead`, and no earlier listener, on each new head, where the protocol can push. */
  watch?(onHead: () => void): void;
  close(): void;
}

/** Some gateways refuse a request that has none. */
export const USER_AGENT = { "user-agent": "varve" };

/** By `HTTPS_PROXY` and `NO_PROXY`, or empty. Only TLS goes through a proxy, which could otherwise read the key. */
export function proxyFor(url: string): string {
  const isAsked = /^(https|wss):/i.test(url) && (process.env.https_proxy || process.env.HTTPS_PROXY);
  return isAsked ? getProxyForUrl(url.replace(/^wss/i, "https")) : "";
}

export async function connect(url: string, headers: Headers = {}): Promise<Transport> {
  if (/^ws/i.test(url)) return (await import("./websocket.ts")).connectWebSocket(url, headers);
  return (await import("./http.ts")).connectHttp(url, headers);
}
