import { messageOf } from "../errors.ts";
import { hostOf } from "../secrets.ts";
import { classify, type Fault, type Refusal } from "./classify.ts";
import { LIMIT_SLOTS, Limit } from "./limit.ts";
import { now, PACE_SLOTS, Pace } from "./pace.ts";
import type { Response, Transport } from "./transport.ts";

export interface Call {
  method: string;
  params: unknown[];
  /**
   * Given by a caller that has another way to ask. It then gets a `RefusedError` for a failure that repeats while the
   * node answers other calls, and at once for one that this function knows for a refusal.
   */
  isRefusal?(fault: Fault): boolean;
}

export type Outcome = { result: unknown; bytes: number; endpoint: Endpoint } | Fault;
export const isFault = (outcome: Outcome): outcome is Fault => "hint" in outcome;

const COUNTERS = ["calls", "ok", "refused", "failed", "failed proofs"] as const;
export const ENDPOINT_BYTES = 8 * (PACE_SLOTS + LIMIT_SLOTS + COUNTERS.length);
const CALLS_IN_BATCH = { first: 10, most: 100 };
const LEAST_AVOIDED_MS = 5000;

interface Entry {
  id?: unknown;
  result?: unknown;
  error?: Refusal["error"] | string;
}

/** One URL: sends a batch once and says what became of each call. It is named by host, since URLs hold keys. */
export class Endpoint {
  readonly label: string;
  readonly pace: Pace;
  readonly transport: Promise<Transport>;
  readonly batch: Limit;
  /** The methods that it has answered. */
  readonly served = new Set<string>();
  /** Why it is no longer used. */
  retired?: string;
  /** Whether it is known to serve the right chain. */
  isVerified = false;
  readonly #counters: BigInt64Array;
  readonly #refused = new Map<string, { since: number; triedAt: number }>();

  constructor(url: string, transport: Promise<Transport>, memory: SharedArrayBuffer, index: number, rps?: number) {
    this.label = hostOf(url) + (index ? ` (endpoint ${index + 1})` : "");
    this.transport = transport;
    const numbers = new Float64Array(memory, index * ENDPOINT_BYTES, PACE_SLOTS + LIMIT_SLOTS);
    this.pace = new Pace(numbers, rps);
    this.batch = new Limit(CALLS_IN_BATCH.first, CALLS_IN_BATCH.most, numbers.subarray(PACE_SLOTS));
    this.#counters = new BigInt64Array(memory, numbers.byteOffset + numbers.byteLength, COUNTERS.length);
  }

  refuses(method: string): void {
    if (!this.#refused.has(method)) this.#refused.set(method, { since: now(), triedAt: now() });
  }

  /** Whether it has refused a method and never answered it. Ever more rarely, one caller is told to try again. */
  lacks(method: string): boolean {
    const refused = this.#refused.get(method);
    if (!refused || this.served.has(method)) return false;
    if (now() - refused.triedAt < Math.max(LEAST_AVOIDED_MS, refused.triedAt - refused.since)) return true;
    refused.triedAt = now();
    return false;
  }

  /** Adds to a counter that all threads share, and gives its new value. */
  count(counter: (typeof COUNTERS)[number], amount = 0): number {
    return Number(Atomics.add(this.#counters, COUNTERS.indexOf(counter), BigInt(amount))) + amount;
  }

  async send(calls: readonly Call[]): Promise<Outcome[]> {
    const requests = calls.map(({ method, params }, id) => ({ jsonrpc: "2.0", id, method, params }));
    let outcomes: Outcome[];
    try {
      const response = await (await this.transport).send(JSON.stringify(calls.length > 1 ? requests : requests[0]));
      outcomes = this.#read(calls, response);
      // See `release`.
      response.text = "";
    } catch (error) {
      const failure = { error: { message: messageOf(error) }, status: 200 };
      outcomes = calls.map(({ method }) => ({ ...classify({ ...failure, method }), isSilent: true }));
    }
    const faults = outcomes.filter(isFault);
    if (!faults[0]?.isSilent && faults[0]?.hint !== "slow down") this.pace.answered(1, faults.length / calls.length);
    this.count(faults.length === 0 ? "ok" : faults[0]!.hint === "slow down" ? "refused" : "failed", 1);
    return outcomes;
  }

  #read(calls: readonly Call[], { status, retryAfter, text }: Response): Outcome[] {
    const faultOf = (error: NonNullable<Entry["error"]>, method: string): Fault =>
      classify({ error: typeof error === "object" ? error : { message: error }, status, retryAfter, method });
    let body: unknown;
    try {
      body = JSON.parse(text);
    } catch {
      const isCut = status === 200 && /^[[{]/.test(text);
      return calls.map(({ method }) => faultOf(isCut ? "the reply is cut short" : text || "an empty reply", method));
    }
    const entries = (Array.isArray(body) ? body : [body]) as (Entry | null)[];
    const byId = new Map(entries.map((entry) => [String(entry?.id), entry]));
    // One error may answer a whole batch: with no id, with the first call's, or with no envelope at all.
    const [only] = entries.length === 1 ? entries : [];
    const wholeError = only && !Object.hasOwn(only, "result") ? (only.error ?? (only as Refusal["error"])) : undefined;
    const bytes = text.length / calls.length;
    return calls.map(({ method }, id) => {
      const entry = byId.get(String(id));
      const error = entry?.error ?? wholeError;
      if (error) return faultOf(error, method);
      if (entry?.result === undefined) return faultOf("a call is missing from the reply", method);
      this.served.add(method);
      return { result: entry.result, bytes, endpoint: this };
    });
  }
}
