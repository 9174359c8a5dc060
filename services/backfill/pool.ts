import { Worker } from "node:worker_threads";
import type { ChainNode } from "../../lib/chain/node.ts";
import type { Delimiter, Rules } from "../../lib/chain/presets.ts";
import { VarveError } from "../../lib/errors.ts";
import type { RpcOptions } from "../../lib/rpc/client.ts";
import type { Fetched } from "./fetch-runs.ts";

export interface Setup {
  rpc: RpcOptions;
  rules: Rules;
  grid: Delimiter[];
}

export type ToWorker = Setup | { id: number; numbers: number[]; spares: ArrayBuffer[] };
/** An error that varve foresaw travels as its message. */
export type FromWorker =
  | { id: number; fetched: Fetched }
  | { id: number; error: string | Error }
  | { warning: [string, string, number?] }
  | { trouble: [string, number, boolean?] };

/** A reply's objects should die before the young generation fills, or each is copied twice. */
const YOUNG_GENERATION_MB = 48;

/** Threads that fetch, prove and pack blocks. Starting takes a while, so a caller may do it before there is work. */
export class Pool {
  /** The buffers of stored runs, on their way back to the workers. */
  readonly spares: ArrayBuffer[] = [];
  readonly #size: number;
  readonly #workers: { thread: Worker; load: number; setup?: Setup }[] = [];
  readonly #waiting = new Map<number, { resolve(fetched: Fetched): void; reject(error: unknown): void }>();
  #nextId = 0;
  #node?: ChainNode;
  #failure?: unknown;

  constructor(size: number) {
    this.#size = size;
  }

  start(): void {
    while (this.#workers.length < this.#size) {
      const thread = new Worker(new URL("./worker.js", import.meta.url), {
        resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
      });
      this.#workers.push({
        thread: thread.on("message", (message) => this.#receive(message)).on("error", (error) => this.#fail(error)),
        load: 0,
      });
    }
  }

  #receive(message: FromWorker): void {
    if ("warning" in message) this.#node?.rpc.hooks.warn(...message.warning);
    if ("trouble" in message) this.#node?.rpc.hooks.trouble?.(...message.trouble);
    if (!("id" in message)) return;
    const waiting = this.#waiting.get(message.id);
    this.#waiting.delete(message.id);
    if ("fetched" in message) waiting?.resolve(message.fetched);
    else waiting?.reject(typeof message.error === "string" ? new VarveError(message.error) : message.error);
  }

  #fail(error: unknown): void {
    this.#failure = error;
    for (const { reject } of this.#waiting.values()) reject(error);
  }

  /** Gives the function that fetches blocks as `node` would. */
  fetcher(node: ChainNode, grid: Delimiter[]): (numbers: number[]) => Promise<Fetched> {
    const { signal } = node.rpc.hooks;
    this.#node = node;
    signal.addEventListener("abort", () => this.#fail(signal.reason));
    const setup = { rpc: node.rpc.options, rules: node.rules, grid };
    return (numbers) => {
      if (this.#failure) return Promise.reject(this.#failure);
      this.start();
      const worker = this.#workers.reduce((least, other) => (other.load < least.load ? other : least));
      const id = this.#nextId++;
      if (worker.setup !== setup) worker.thread.postMessage(setup);
      worker.setup = setup;
      worker.load += numbers.length;
      const spares = this.spares.splice(0, 3);
      worker.thread.postMessage({ id, numbers, spares }, spares);
      return new Promise<Fetched>((resolve, reject) => this.#waiting.set(id, { resolve, reject })).finally(
        () => (worker.load -= numbers.length),
      );
    };
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.map(({ thread }) => thread.terminate()));
  }
}
