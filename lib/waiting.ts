import { setTimeout } from "node:timers/promises";

/** Rejects when `signal` aborts, so that no wait outlasts a shutdown. */
export const sleep = (ms: number, signal?: AbortSignal): Promise<void> => setTimeout(ms, undefined, { signal });

/** Doubles from 25 ms up to `mostMs`, with jitter, so that clients that failed together do not return together. */
export const backoffMs = (attempt: number, mostMs: number): number =>
  Math.min(mostMs, 25 * 2 ** attempt) * (0.5 + Math.random() / 2);

/** For a promise that is awaited later, and that may fail before then. */
export function handled<Value>(promise: Promise<Value>): Promise<Value> {
  promise.catch(() => {});
  return promise;
}

/** Yields `undefined` each time that the source is silent for `ms`, so that a consumer can act on age. */
export async function* withTicks<Item>(source: AsyncIterable<Item>, ms: number): AsyncGenerator<Item | undefined> {
  const iterator = source[Symbol.asyncIterator]();
  let arrived: Promise<IteratorResult<Item>> | undefined;
  let wake = (): void => {};
  const timer = setInterval(() => wake(), ms);
  try {
    for (;;) {
      // Racing the same promise again on each tick would leave a reaction on it for every one.
      const next = iterator.next();
      const arrive = (): void => {
        arrived = next;
        wake();
      };
      arrived = undefined;
      next.then(arrive, arrive);
      while (!arrived) {
        await new Promise<void>((resolve) => (wake = resolve));
        if (!arrived) yield undefined;
      }
      const step = await next;
      if (step.done) return;
      yield step.value;
    }
  } finally {
    clearInterval(timer);
    const closing = iterator.return?.();
    if (arrived) await closing;
    else closing?.catch(() => {});
  }
}

/** Ends a stream quietly when it fails because of a shutdown, so that its consumer can flush. */
export async function* untilAborted<Item>(source: AsyncIterable<Item>, signal: AbortSignal): AsyncGenerator<Item> {
  try {
    for await (const item of source) {
      yield item;
      if (signal.aborted) return;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
