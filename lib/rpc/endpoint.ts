import { messageOf } from "../errors.ts";
import { hostOf } from "../secrets.ts";
import { classify, type Fault, type Refusal } from "./classify.ts";
import { PACE_SLOTS, Pace } from "./pace.ts";
import type { Response, Transport } from "./transport.ts";

export interface Call {
  method: string;
  params: unknown[];
}

export type Outcome = { result: unknown; bytes: number; endpoint: Endpoint } | Fault;
export const isFault = (outcome: Outcome): outcome is Fault => "action" in outcome;

const COUNTERS = ["calls", "ok", "refused", "failed", "failed proofs"] as const;
export const ENDPOINT_BYTES = 8 * (PACE_SLOTS + COUNTERS.length);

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
  readonly lacks = new Set<string>();
  /** Why it is no longer used. */
  retired?: string;
  /** Whether it is known to serve the right chain. */
  isVerified = false;
  readonly #counters: BigInt64Array;

  constructor(url: string, transport: Promise<Transport>, memory: SharedArrayBuffer, index: number, rps?: number) {
    this.label = hostOf(url) + (index ? ` (endpoint ${index + 1})` : "");
    this.transport = transport;
    this.pace = new Pace(new Float64Array(memory, index * ENDPOINT_BYTES, PACE_SLOTS), rps);
    this.#counters = new BigInt64Array(memory, index * ENDPOINT_BYTES + 8 * PACE_SLOTS, COUNTERS.length);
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
      outcomes = calls.map(() => ({ action: "retry", reason: messageOf(error), isSilent: true }));
    }
    const faults = outcomes.filter(isFault);
    this.count(faults.length === 0 ? "ok" : faults[0]!.action === "slow down" ? "refused" : "failed", 1);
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
      const fault = faultOf(isCut ? "the reply is cut short" : text || "an empty reply", calls[0]!.method);
      return calls.map(() => fault);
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
      return { result: entry.result, bytes, endpoint: this };
    });
  }
}
