import { setMaxListeners } from "node:events";
import { OutageError, UsageError, VarveError } from "../errors.ts";
import { duration } from "../format.ts";
import { keepUrlSecret } from "../secrets.ts";
import { backoffMs, sleep } from "../waiting.ts";
import type { Fault } from "./classify.ts";
import { type Call, ENDPOINT_BYTES, Endpoint, isFault, type Outcome } from "./endpoint.ts";
import { now } from "./pace.ts";
import { connect, type Transport } from "./transport.ts";

/** Plain data, so that a worker thread can make a client that shares this one's pace and counters. */
export interface RpcOptions {
  urls: readonly string[];
  /** How long one call may keep failing. A stream has no limit. */
  patienceMs: number;
  rps?: number;
  maxCalls?: number;
  /** Known once a node has answered. Before that, silence is more likely a wrong URL than an outage. */
  chainId?: number;
  memory?: SharedArrayBuffer;
}

export interface RpcHooks {
  signal: AbortSignal;
  /** A warning is repeated only after `quietMs`, or ten seconds. */
  warn(key: string, message: string, quietMs?: number): void;
  connect?(url: string): Promise<Transport>;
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
  readonly fault: Fault;

  constructor(message: string, fault: Fault) {
    super(message);
    this.fault = fault;
  }
}

const FIRST_CONTACT_MS = 3000;
const PRUNED_ATTEMPTS = 8;
const LONGEST_BACKOFF_MS = 5000;
const ASIDE_MS = 30_000;

/** JSON-RPC with the one retry policy: whatever fails, `ask` decides what happens next. */
export class Rpc {
  readonly options: RpcOptions;
  readonly hooks: RpcHooks;
  readonly endpoints: Endpoint[];

  constructor(options: RpcOptions, hooks: RpcHooks) {
    const memory = options.memory ?? new SharedArrayBuffer(ENDPOINT_BYTES * options.urls.length);
    this.options = { ...options, memory };
    this.hooks = hooks;
    this.endpoints = options.urls.map((url, index) => {
      keepUrlSecret(url);
      if (!/^(http|ws)s?:$/.test(URL.parse(url)?.protocol ?? "")) {
        throw new UsageError("The RPC URL (--rpc, ETH_RPC_URL) must start with http://, https://, ws:// or wss://.");
      }
      return new Endpoint(url, (hooks.connect ?? connect)(url), memory, index, options.rps);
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

  /** Waits before attempt `attempt + 1` of something that has been failing since `since`, or gives up. */
  async pause(attempt: number, since: number, trouble: string, hintMs = 0): Promise<void> {
    const failingMs = now() - since;
    if (failingMs > this.options.patienceMs) {
      const advice = "Check the node, or add another with --rpc; then run the same command again.";
      throw new OutageError(`Gave up after ${duration(failingMs / 1000)}: ${trouble}. ${advice}`);
    }
    if (failingMs > 2000)
      this.hooks.warn("outage", `Waiting for the node, ${duration(failingMs / 1000)} so far: ${trouble}.`);
    const waitMs = Math.max(Math.min(hintMs, 60_000), backoffMs(attempt, LONGEST_BACKOFF_MS));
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
    return endpoint.send(calls);
  }

  /** A spare endpoint is asked for its chain when it is first needed. */
  #needsVerifying(endpoint: Endpoint): boolean {
    return !endpoint.isVerified && this.options.chainId !== undefined && this.endpoints.length > 1;
  }

  async #verify(endpoint: Endpoint): Promise<Fault | undefined> {
    const { chainId } = this.options;
    const outcome = (await this.#send(endpoint, [{ method: "eth_chainId", params: [] }]))[0]!;
    if (isFault(outcome)) return outcome;
    endpoint.isVerified = Number(outcome.result) === chainId;
    if (!endpoint.isVerified)
      return { action: "fatal", reason: `it serves chain ${Number(outcome.result)}, not ${chainId}` };
  }

  /** Resolves to a result for every call. `mayRefuse` hands a refusal back to a caller that expects one. */
  async ask(calls: readonly Call[], mayRefuse?: (fault: Fault) => boolean): Promise<Answer[]> {
    const answers = new Array<Answer>(calls.length);
    let pending = [...calls.keys()];
    for (let attempt = 0, since = now(); pending.length > 0; ) {
      const endpoint = this.current;
      while (endpoint.pace.waitMs > 0) await sleep(endpoint.pace.waitMs, this.hooks.signal);
      // A proxy that cuts long replies shows only as failures that repeat.
      const sent = pending.slice(0, Math.max(1, endpoint.pace.batchLimit >> Math.min(7, Math.max(0, attempt - 2))));
      const [batch, sentAt] = [sent.map((index) => calls[index]!), now()];
      const unverified = this.#needsVerifying(endpoint) && (await this.#verify(endpoint));
      const outcomes = unverified ? [unverified] : await this.#send(endpoint, batch);
      for (const [at, outcome] of outcomes.entries()) if (!isFault(outcome)) answers[sent[at]!] = outcome;
      const left = pending.filter((index) => !answers[index]);
      if (left.length < pending.length) [attempt, since] = [0, now()];
      pending = left;
      const fault = outcomes.find(isFault);
      if (!fault) continue;

      this.hooks.signal.throwIfAborted();
      const { method, params } = calls[pending[0]!]!;
      const asked = /^0x.{1,14}$/.test(String(params[0])) ? `${method} for block ${Number(params[0])}` : method;
      const trouble = `${endpoint.label} fails ${asked} (${fault.reason})`;
      if (fault.action === "unsupported") endpoint.lacks.add(method);
      if (fault.action === "shrink" && sent.length > 1) endpoint.pace.shrink(sent.length);
      else if (!unverified && mayRefuse?.(fault)) throw new RefusedError(`${trouble}.`, fault);
      else if (fault.action === "slow down") {
        if (/daily/i.test(fault.reason)) this.hooks.warn("daily", `${endpoint.label}: ${fault.reason}.`);
        endpoint.pace.refused(
          outcomes.filter(isFault).length,
          sentAt,
          backoffMs(attempt + 2, LONGEST_BACKOFF_MS),
          fault.waitMs,
        );
        if (attempt >= 3 || fault.waitMs) endpoint.pace.setAside(fault.waitMs ?? ASIDE_MS);
        await this.pause(attempt++, since, trouble);
      } else if (fault.action === "retry" || (fault.action === "pruned" && attempt < PRUNED_ATTEMPTS)) {
        if (fault.isSilent && this.options.chainId === undefined && now() - since > FIRST_CONTACT_MS) {
          const hosts = this.endpoints.map(({ label }) => label).join(" or ");
          throw new OutageError(`Cannot reach the node at ${hosts} (${fault.reason}). Check --rpc or ETH_RPC_URL.`);
        }
        this.setAside(endpoint, fault.reason);
        await this.pause(attempt++, since, trouble, this.current === endpoint ? fault.waitMs : 0);
      } else this.retire(endpoint, `${trouble}. ${ADVICE[fault.action]}`);
    }
    return answers;
  }

  close(): void {
    for (const { transport } of this.endpoints) transport.then((open) => open.close());
  }
}

const ADVICE = {
  fatal: "Check the URL, its key and the plan.",
  pruned: "Use an archive node that holds this block.",
  unsupported: "Use a node that serves this method.",
  shrink: "Raise the node's limit on replies, or use another node.",
  narrow: "Raise the node's limit on logs, or use another node.",
};
