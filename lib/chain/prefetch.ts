import { handled } from "../waiting.ts";

export interface PrefetchLimits {
  /** Requests under way at once. */
  concurrency: number;
  /** Bytes of replies that are under way or waiting for their turn. */
  maxBytes: number;
  blocksPerRequest(): number;
}

/** Large enough to share a request's cost, small enough that its objects die young. */
const REQUEST_BYTES = 2 * 2 ** 20;
const FIRST_WIDTH = 4;

/**
 * Fetches blocks ahead of the consumer, and yields the results in order. It starts with single blocks and few
 * requests, and grows both as replies show how large blocks are.
 */
export async function* prefetch<Result extends { bytes: number }>(
  numbers: Iterable<number>,
  fetch: (numbers: number[]) => Promise<Result>,
  limits: PrefetchLimits,
): AsyncGenerator<Result> {
  const source = numbers[Symbol.iterator]();
  const queue: { result: Promise<Result>; bytes: number }[] = [];
  let [blockBytes, size, width, running, isOpen] = [0, 1, FIRST_WIDTH, 0, true];

  function topUp(): void {
    const held = (): number => queue.reduce((sum, entry) => sum + entry.bytes, 0);
    while (
      isOpen &&
      running < Math.min(width, limits.concurrency) &&
      (queue.length === 0 || held() < limits.maxBytes)
    ) {
      const chunk: number[] = [];
      while (chunk.length < Math.min(size, limits.blocksPerRequest())) {
        const step = source.next();
        if (step.done) break;
        chunk.push(step.value);
      }
      if (chunk.length === 0) return;
      const entry = { result: handled(fetch(chunk)), bytes: blockBytes * chunk.length };
      queue.push(entry);
      running++;
      entry.result.then(
        ({ bytes }) => {
          entry.bytes = bytes;
          blockBytes = blockBytes ? 0.8 * blockBytes + (0.2 * bytes) / chunk.length : bytes / chunk.length;
          size = Math.max(1, Math.min(2 * size, 500, Math.round(REQUEST_BYTES / blockBytes)));
          width += 2;
          running--;
          topUp();
        },
        () => (isOpen = false),
      );
    }
  }

  try {
    for (topUp(); queue.length > 0; topUp()) {
      const result = await queue[0]!.result;
      queue.shift();
      topUp();
      yield result;
    }
  } finally {
    isOpen = false;
  }
}
