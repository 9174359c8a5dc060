import { setMaxListeners } from "node:events";
import { OutageError, UsageError, VarveError } from "../errors.ts";
import { duration } from "../format.ts";
import { keepHeaderSecret, keepUrlSecret } from "../secrets.ts";
import { backoffMs, sleep } from "../waiting.ts";
import type { Fault, Hint } from "./classify.ts";
import { type Call, ENDPOINT_BYTES, Endpoint, isFault, type Outcome } from "./endpoint.ts";
import { now } from "./pace.ts";
import { connect, type Headers, type Transport } from "./transport.ts";

/** Plain data, so that a worker thread can make a client that shares this one's pace and counters. */
export interface RpcOptions {
  urls: readonly string[];
  /** Sent to each URL. Their values are secrets. */
  headers?: Headers;
  /** How long one call may keep failing. A stream has no limit. */
  patienceMs: number;
  rps?: number;
  maxCalls?: number;
  chainId?: number;
  /** Set until a node has answered. Before that, silence is more likely a wrong URL than an outage. */
  isFirstContact?: boolean;
  memory?: SharedArrayBuffer;
}

export interface RpcHooks {
  signal: AbortSignal;
  /** A warning is repeated only after `quietMs`, or ten seconds. */
  warn(key: string, message: string, quietMs?: number): void;
  /** Says that the work is held up, and will be for about `forMs`. A node that `isAway` gives no results at all. */
  trouble?(message: string, forMs: number, isAway?: boolean): void;
  connect?(url: string, headers?: Headers): Promise<Transport>;
  sleep?: typeof sleep;
}

export type Answer = Exclude<Outcome, Fault>;

/**
 * Lets go of results that have been used. Whatever waited for a reply has grown old meanwhile, and as long as it points
 * to the reply, even as rubbish, the collector copies all of that into the old generation: a tenth of a backfill's time.
 */
export function release(answers: readonly Answer[]): void {
  for (const answer of answers) answer.result = undefined;
}

/** The node refuses the call as it stands; the caller may know another way to ask. */
export class RefusedError extends VarveError {
  readonly hint: Hint;

  constructor(message: string, hint: Hint) {
    super(message);
    this.hint = hint;
  }
}

/** One `ask`'s failures in a row on one endpoint. */
interface Streak {
  count: number;
  /** Those of a single call, which no smaller batch can mend. */
  alone: number;
  /** The latest batch that was taken for too large. */
  tooLarge?: number;
  /** Whether the node answered another call after the latest failure. */
  answersOthers?: boolean;
}

const CHAIN_ID = { method: "eth_chainId", params: [] };
/** Gateways answer `eth_chainId` themselves, so it does not show that a node is behind them. */
const LATEST = { method: "eth_getBlockByNumber", params: ["latest", false] };

const FIRST_CONTACT_MS = 3000;
const SILENCE_MS = 10_000;
/** A failure that sounds final must last this many attempts: about 35 s, or at first contact about 1 s. */
const ATTEMPTS_FOR_FINAL = { later: 16, first: 6 };
const LONGEST_BACKOFF_MS = 5000;
const ASIDE_MS = 30_000;

/** JSON-RPC with the one retry policy: whatever fails, `ask` decides what happens next. */
export class Rpc {
  readonly options: RpcOptions;
  readonly hooks: RpcHooks;
  readonly endpoints: Endpoint[];
  /** When the oldest request went out after which no reply of any kind has come. */
  #silentSince?: number;
  readonly #watch = setInterval(() => this.#noteSilence(), 1000).unref();

  constructor(options: RpcOptions, hooks: RpcHooks) {
    const memory = options.memory ?? new SharedArrayBuffer(ENDPOINT_BYTES * options.urls.length);
    this.options = { ...options, memory };
    this.hooks = hooks;
    for (const value of Object.values(options.headers ?? {})) keepHeaderSecret(value);
    this.endpoints = options.urls.map((url, index) => {
      keepUrlSecret(url);
      if (!/^(http|ws)s?:$/.test(URL.parse(url)?.protocol ?? "")) {
        throw new UsageError("The RPC URL (--rpc, ETH_RPC_URL) must start with http://, https://, ws:// or wss://.");
      }
      return new Endpoint(url, (hooks.connect ?? connect)(url, options.headers), memory, index, options.rps);
    });
    setMaxListeners(0, hooks.signal);
    hooks.signal.addEventListener("abort", () => this.close());
  }

  /** The first endpoint in good standing, or else the one that is forgiven soonest. */
  get current(): Endpoint {
    const usable = this.endpoints.filter((endpoint) => !endpoint.retired);
    if (usable.length === 0) throw new VarveError(this.endpoints.map((endpoint) => endpoint.retired).join(" "));
    return (
      usable.find(({ pace }) => pace.asideUntil <= now()) ??
      usable.sort((a, b) => a.pace.asideUntil - b.pace.asideUntil)[0]!
    );
  }

  get callsMade(): number {
    return this.endpoints.reduce((sum, endpoint) => sum + endpoint.count("calls"), 0);
  }

  /** Moves the work to the next endpoint for a while, if there is one. */
  setAside(endpoint: Endpoint, reason: string): void {
    endpoint.pace.setAside(ASIDE_MS);
    if (this.endpoints.length > 1)
      this.hooks.warn(`aside ${endpoint.label}`, `${endpoint.label} is set aside: ${reason}.`);
  }

  retire(endpoint: Endpoint, reason: string): void {
    endpoint.retired = reason;
    if (this.endpoints.some((other) => !other.retired)) this.hooks.warn(`retired ${endpoint.label}`, reason);
  }

  #noteSilence(): void {
    const silentMs = now() - (this.#silentSince ?? now());
    const hosts = this.endpoints.map(({ label }) => label).join(" or ");
    if (silentMs > SILENCE_MS)
      this.hooks.trouble?.(
        `Waiting for the node: no reply from ${hosts} for ${duration(silentMs / 1000)}.`,
        2000,
        true,
      );
  }

  /** Waits before attempt `attempt + 1` of something that has been failing since `since`, or gives up. */
  async pause(attempt: number, since: number, trouble: string, fault?: Partial<Fault>): Promise<void> {
    const failingMs = now() - since;
    if (failingMs > this.options.patienceMs) {
      const advice = ADVICE[fault?.hint ?? "retry"] ?? "Check the node, or add another with --rpc.";
      throw new OutageError(
        "node",
        `Gave up after ${duration(failingMs / 1000)}: ${trouble}. ${advice} Then run the same command again.`,
      );
    }
    const waitMs = Math.max(Math.min(fault?.waitMs ?? 0, 60_000), backoffMs(attempt, LONGEST_BACKOFF_MS));
    if (failingMs > 2000)
      this.hooks.trouble?.(
        `Waiting for the node, ${duration(failingMs / 1000)} so far: ${trouble}.`,
        waitMs + 2000,
        fault !== undefined,
      );
    await (this.hooks.sleep ?? sleep)(waitMs, this.hooks.signal);
  }

  async #send(endpoint: Endpoint, calls: readonly Call[]): Promise<Outcome[]> {
    endpoint.pace.spend(calls.length);
    this.hooks.signal.throwIfAborted();
    endpoint.count("calls", calls.length);
    if (this.callsMade > (this.options.maxCalls ?? Number.POSITIVE_INFINITY)) {
      endpoint.count("calls", -calls.length);
      const spent = `Stopped at the budget of ${this.options.maxCalls} requests (--max-requests).`;
      throw new VarveError(`${spent} What was fetched is kept: run the same command again to go on.`);
    }
    this.#silentSince ??= now();
    const outcomes = await endpoint.send(calls);
    if (!(outcomes[0] as Fault).isSilent) this.#silentSince = undefined;
    return outcomes;
  }

  /** A spare endpoint is asked for its chain when it is first needed. */
  #needsVerifying(endpoint: Endpoint): boolean {
    return !endpoint.isVerified && this.options.chainId !== undefined && this.endpoints.length > 1;
  }

  /** Resolves to whether it may be used now. */
  async #verify(endpoint: Endpoint, attempt: number, since: number): Promise<boolean> {
    const { chainId } = this.options;
    const outcome = (await this.#send(endpoint, [CHAIN_ID]))[0]!;
    if (isFault(outcome)) {
      this.setAside(endpoint, outcome.reason);
      await this.pause(attempt, since, `${endpoint.label} fails eth_chainId (${outcome.reason})`);
    } else if (Number(outcome.result) === chainId) endpoint.isVerified = true;
    else
      this.retire(
        endpoint,
        `${endpoint.label} is not used: it serves chain ${Number(outcome.result)}, not ${chainId}.`,
      );
    return endpoint.isVerified;
  }

  async #answers(endpoint: Endpoint, call: Call): Promise<boolean> {
    while (endpoint.pace.waitMs > 0) await sleep(endpoint.pace.waitMs, this.hooks.signal);
    return !isFault((await this.#send(endpoint, [call]))[0]!);
  }

  /** A single call has failed. Asks something plain, to learn whether the trouble is the call's or the node's. */
  async #examine(endpoint: Endpoint, call: Call, fault: Fault, streak: Streak, trouble: string): Promise<void> {
    const { hint } = fault;
    const { isFirstContact } = this.options;
    if (streak.answersOthers) {
      endpoint.refuses(call.method);
      // The node has refused this call, and is not strained.
      endpoint.pace.answered(0, -streak.count);
      throw new RefusedError(`${trouble}.`, hint);
    }
    streak.alone++;
    // Under a meter, one call passes and the next fails by chance.
    if (call.isRefusal && streak.alone >= (hint === "slow down" ? 4 : 1))
      streak.answersOthers = await this.#answers(endpoint, LATEST);
    if (!ADVICE[hint] || streak.alone < ATTEMPTS_FOR_FINAL[isFirstContact ? "first" : "later"]) return;
    const isFinal =
      hint === "denied" ? !(await this.#answers(endpoint, CHAIN_ID)) : await this.#answers(endpoint, LATEST);
    if (isFinal || isFirstContact) this.retire(endpoint, `${trouble}. ${ADVICE[hint]}`);
  }

  /**
   * Resolves to a result for every call. What fails is asked again, then in ever smaller batches, then beside something
   * plain. The node's words only let a step be skipped.
   */
  async ask(calls: readonly Call[]): Promise<Answer[]> {
    const answers = new Array<Answer>(calls.length);
    const streaks = new Map<Endpoint, Streak>();
    let pending = [...calls.keys()];
    for (let attempt = 0, since = now(); pending.length > 0; ) {
      const endpoint = this.current;
      const { pace, batch } = endpoint;
      // Nothing may be awaited between this and the sending, or all that have waited would go at once.
      while (pace.waitMs > 0) await sleep(pace.waitMs, this.hooks.signal);
      if (this.#needsVerifying(endpoint) && !(await this.#verify(endpoint, attempt++, since))) continue;
      const streak = streaks.get(endpoint) ?? { count: 0, alone: 0 };
      const most = streak.alone ? 1 : Math.ceil((streak.tooLarge ?? Number.POSITIVE_INFINITY) / 2);
      const sent = pending.slice(0, batch.take(Math.min(pending.length, most, pace.batchLimit)));
      const [isProbe, sentAt] = [sent.length > batch.size, now()];
      const outcomes = await this.#send(
        endpoint,
        sent.map((index) => calls[index]!),
      );
      for (const [at, outcome] of outcomes.entries()) if (!isFault(outcome)) answers[sent[at]!] = outcome;
      pending = pending.filter((index) => !answers[index]);
      const faults = outcomes.filter(isFault);
      if (faults.length < sent.length) [attempt, since] = [0, now()];
      const [fault] = faults;
      if (!fault) {
        if (streak.tooLarge && !streak.alone && sent.length === most) batch.lower(most, streak.tooLarge);
        else batch.passed(sent.length);
        streaks.delete(endpoint);
        continue;
      }

      this.hooks.signal.throwIfAborted();
      const call = calls[pending[0]!]!;
      const block = /^0x.{1,14}$/.test(String(call.params[0])) ? ` for block ${Number(call.params[0])}` : "";
      const trouble = `${endpoint.label} fails ${call.method}${block} (${fault.reason})`;
      if (isProbe) batch.probeFailed(sent.length);
      if (isProbe && !fault.waitMs) {
        pace.refund(faults.length, sentAt);
        continue;
      }
      const blamed = sent.find((index, at) => isFault(outcomes[at]!) && calls[index]!.isRefusal?.(outcomes[at]));
      if (blamed !== undefined) throw new RefusedError(`${trouble}.`, fault.hint);
      streaks.set(endpoint, streak);
      streak.count++;
      if (fault.hint === "slow down") {
        if (/daily/i.test(fault.reason)) this.hooks.warn("daily", `${endpoint.label}: ${fault.reason}.`);
        pace.refused(faults.length, sentAt, backoffMs(attempt + 2, LONGEST_BACKOFF_MS), fault.waitMs);
        if (attempt >= 3 || fault.waitMs) pace.setAside(fault.waitMs ?? ASIDE_MS);
      } else if (sent.length > 1 && (streak.count > 1 || fault.hint === "shrink")) streak.tooLarge = sent.length;
      if (sent.length === 1) await this.#examine(endpoint, call, fault, streak, trouble);
      if (endpoint.retired || streak.answersOthers || (sent.length > 1 && fault.hint === "shrink")) continue;

      if (fault.isSilent && this.options.isFirstContact && now() - since > FIRST_CONTACT_MS) {
        const hosts = this.endpoints.map(({ label }) => label).join(" or ");
        throw new OutageError(
          "node",
          `Cannot reach the node at ${hosts} (${fault.reason}). Check --rpc or ETH_RPC_URL.`,
        );
      }
      if (fault.hint !== "slow down") this.setAside(endpoint, fault.reason);
      const isAsked = fault.hint !== "slow down" && this.current === endpoint;
      // The steps down from a large batch are experiments, and need no long wait between them.
      const step = sent.length > 1 ? Math.min(attempt, 2) : attempt;
      attempt = step + 1;
      await this.pause(step, since, trouble, { hint: fault.hint, waitMs: isAsked ? fault.waitMs : 0 });
    }
    return answers;
  }

  close(): void {
    clearInterval(this.#watch);
    for (const { transport } of this.endpoints) transport.then((open) => open.close());
  }
}

/** For the failures that sound final. */
export const ADVICE: Partial<Record<Hint, string>> = {
  denied: "Check the URL, its key and the plan.",
  pruned: "Use an archive node that holds this block.",
  unsupported: "Use a node that serves this method.",
  shrink: "Raise the node's limit on replies, or use another node.",
};
