import { createRequire } from "node:module";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type * as Undici from "undici";
import type { Dispatcher } from "undici";
import { hostOf, keepUrlSecret, scrub, unescapeUrl } from "../secrets.ts";
import {
  type Headers,
  MAX_REPLY_BYTES,
  proxyFor,
  type Response,
  TIMEOUT_MS,
  type Transport,
  USER_AGENT,
} from "./transport.ts";

// The package's main file holds fetch, caches and mocks, and each worker would load them.
const require = createRequire(import.meta.url);
const Pool: typeof Undici.Pool = require("undici/lib/dispatcher/pool.js");

const MOST_REDIRECTS = 5;
/** Replies land in buffers that are used again, since fresh memory costs a page fault for every 4 KB. */
const spare: Buffer[] = [];
const MOST_SPARES = 8;
const MOST_SPARE_BYTES = 8 * 2 ** 20;

interface Target {
  url: URL;
  /** Those that the user gave, which may hold a key. */
  headers: Headers;
}

function dispatcherFor({ origin }: URL): Dispatcher {
  const proxy = proxyFor(origin);
  if (!proxy) return new Pool(origin);
  keepUrlSecret(proxy);
  return new (require("undici") as typeof Undici).ProxyAgent(proxy);
}

function post(
  dispatcher: Dispatcher,
  { url, headers }: Target,
  body: string,
): Promise<Response & { location?: string }> {
  // Compression pays over the internet; a node next door would only spend its CPU on it.
  const encoding = url.protocol === "https:" && { "accept-encoding": "gzip" };
  const request = {
    origin: url.origin,
    path: url.pathname + url.search,
    method: "POST",
    headers: { "content-type": "application/json", ...USER_AGENT, ...encoding, ...headers },
    body,
  };
  let timer: NodeJS.Timeout;
  return new Promise<Response & { location?: string }>((resolve, reject) => {
    let control: Dispatcher.DispatchController | undefined;
    let head: { status: number; retryAfter?: string; location?: string; isZipped: boolean };
    let received = spare.pop() ?? Buffer.allocUnsafeSlow(1 << 16);
    let bytes = 0;
    timer = setTimeout(() => {
      reject(new Error(`no reply in ${TIMEOUT_MS / 1000} s`));
      control?.abort(new Error());
    }, TIMEOUT_MS);
    // All that varve keeps of a reply is ASCII, and Node makes a large Latin-1 string without mapping new memory.
    const finish = (whole: Buffer): void => resolve({ ...head, text: whole.toString("latin1") });
    const tooLarge = (): void => resolve({ status: 413, text: `the reply is over ${MAX_REPLY_BYTES / 2 ** 20} MB` });
    dispatcher.dispatch(request, {
      onRequestStart: (controller) => (control = controller),
      onResponseStart(_, status, given) {
        const { location, "retry-after": retryAfter, "content-encoding": coding } = given as Headers;
        head = { status, retryAfter, location, isZipped: coding === "gzip" };
      },
      onResponseData(controller, chunk) {
        if (bytes + chunk.length > MAX_REPLY_BYTES) {
          tooLarge();
          return controller.abort(new Error());
        }
        if (bytes + chunk.length > received.length) received = Buffer.concat([received], 2 * (bytes + chunk.length));
        bytes += chunk.copy(received, bytes);
      },
      onResponseEnd() {
        if (head.isZipped) {
          const unzipping = promisify(gunzip)(received.subarray(0, bytes), { maxOutputLength: MAX_REPLY_BYTES });
          return void unzipping.then(finish, (error) => (error instanceof RangeError ? tooLarge() : reject(error)));
        }
        finish(received.subarray(0, bytes));
        if (received.length <= MOST_SPARE_BYTES && spare.length < MOST_SPARES) spare.push(received);
      },
      onResponseError: (_, error) => reject(error),
    });
  }).finally(() => clearTimeout(timer));
}

/** Where a redirect leads. Another host gets none of the user's headers, and no request whose URL repeats a key. */
function redirected({ url: from, headers }: Target, location: string): Target | undefined {
  const url = new URL(location, from);
  const isUpgrade = url.protocol === "https:" && url.host === from.host;
  if (url.origin === from.origin || isUpgrade) return { url, headers };
  const path = url.pathname + url.search;
  return scrub(path) === path ? { url, headers: {} } : undefined;
}

export function connectHttp(address: string, given: Headers): Transport {
  const url = new URL(address);
  const login = unescapeUrl(`${url.username}:${url.password}`);
  const basic = login !== ":" && { authorization: `Basic ${Buffer.from(login).toString("base64")}` };
  const first: Target = { url, headers: { ...basic, ...given } };
  const dispatchers = new Map<string, Dispatcher>();
  /** Where the last request that succeeded ended. */
  let latest = first;

  async function send(body: string, target = latest, redirects = 0): Promise<Response> {
    const { origin } = target.url;
    if (!dispatchers.has(origin)) dispatchers.set(origin, dispatcherFor(target.url));
    const response = await post(dispatchers.get(origin)!, target, body).catch((error) => {
      latest = first;
      throw error;
    });
    const { status, location } = response;
    latest = status === 200 ? target : first;
    if (!location || status < 300 || status > 399) return response;
    const next = redirected(target, location);
    if (next && redirects < MOST_REDIRECTS) return send(body, next, redirects + 1);
    const other = `it redirects to ${hostOf(new URL(location, origin).href)} with a part of its URL that may be a key. If you trust that host, give its URL`;
    return { status: 403, text: next ? "it redirects without end" : other };
  }

  return {
    send: (body) => send(body),
    close() {
      for (const dispatcher of dispatchers.values()) dispatcher.destroy().catch(() => {});
    },
  };
}
