// What holds this process up right now. The log, /healthz, /metrics and the page all show this one list.
import { messageOf, type Service } from "./errors.ts";
import { duration } from "./format.ts";
import { isDue, log } from "./log.ts";
import { sleep } from "./waiting.ts";

/** A service that has not answered for this long is in trouble, though its client may wait much longer. */
export const STALL_MS = 8000;
const TICK_MS = 1000;
const PING_MS = 2000;

export interface Trouble {
  service: Service;
  /** Absent when it concerns every chain, and null for one whose node has not yet said which it is. */
  chainId?: number | null;
  text: string;
  /** The service answers, but not with what is needed. */
  isReachable?: boolean;
}

const troubles = new Map<string, Trouble & { until: number }>();

/** It lapses after `forMs`, so whoever is held up says it again, and nobody has to take it back. */
export function reportTrouble(trouble: Trouble, forMs: number): void {
  const { service, chainId, text } = trouble;
  const key = `trouble ${service} ${chainId}`;
  troubles.set(key, { ...trouble, until: Math.max(performance.now() + forMs, troubles.get(key)?.until ?? 0) });
  if (isDue(key, 10_000)) log.warn({ chain: chainId, service }, text);
}

export const allTroubles = (): Trouble[] =>
  [...troubles.values()].flatMap(({ until, ...trouble }) => (until > performance.now() ? trouble : []));

export const troublesOf = (chainId: number | null): Trouble[] =>
  allTroubles().filter((trouble) => trouble.chainId === undefined || trouble.chainId === chainId);

/** For a request that is quick when all is well. A paused server takes it and says nothing, which is no error. */
export function expectAnswer<Value>(service: Service, name: string, request: Promise<Value>): Promise<Value> {
  const since = performance.now();
  const timer = setInterval(() => {
    const ms = performance.now() - since;
    if (ms >= STALL_MS)
      reportTrouble({ service, text: `${name} has not answered for ${duration(ms / 1000)}.` }, 2 * TICK_MS);
  }, TICK_MS).unref();
  return request.finally(() => clearInterval(timer));
}

/** For a service whose real work may rightly take long. Gives the function that stops it. */
export function keepPinging(service: Service, name: string, ping: () => Promise<unknown>): () => void {
  const stop = new AbortController();
  async function loop(): Promise<never> {
    for (;;) {
      await sleep(PING_MS, stop.signal);
      await expectAnswer(service, name, ping()).catch((error) => {
        if (!stop.signal.aborted) reportTrouble({ service, text: messageOf(error) }, STALL_MS + PING_MS + TICK_MS);
      });
    }
  }
  loop().catch(() => {});
  return () => stop.abort();
}
