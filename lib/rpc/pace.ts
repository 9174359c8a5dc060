import { fieldsIn } from "./limit.ts";

const SLOTS = [
  ...["nextAt", "asideUntil", "rate", "cutAt", "isMeasured", "strain", "refusals"],
  ...["accepted", "anchorAt", "anchorAccepted", "secondAt", "secondAccepted"],
] as const;
export const PACE_SLOTS = SLOTS.length;

const LEAST_RATE = 2;
/** One refusal says little, so the first guess at a plan is never a crawl. */
const LEAST_FIRST_RATE = 50;
/** Strain rises while more than this share of the requests fails. One dead backend of three stays under it. */
const BEARABLE_SHARE = 0.35;
/** Each step of strain halves the rate, down to ten calls a second. */
const STRAIN = { firstRate: 2560, most: 8, requestsPerStep: 6 };
/** A stray refusal comes at any rate, and to slow down for each would end in a crawl. Those of a meter come close together. */
const REFUSALS = { forMeter: 2.5, perPass: 0.125 };
const LONGEST_PAUSE_MS = 60_000;
const ANCHOR_MS = 20_000;

/** The same in every thread. */
export const now = (): number => performance.timeOrigin + performance.now();

/**
 * How fast one endpoint may be called. The numbers are in memory that all threads share, since a provider meters
 * them together. Updates race without a lock: the worst outcome is one request sent early.
 */
export class Pace {
  readonly #state: Record<(typeof SLOTS)[number], number>;
  readonly #cap: number;

  constructor(memory: Float64Array, cap = Number.POSITIVE_INFINITY) {
    this.#cap = cap;
    this.#state = fieldsIn(memory, SLOTS);
  }

  /**
   * Calls a second. A first guess grows quickly, until a second refusal measures the plan. Then the rate stays near
   * that for some seconds, and climbs ever faster in case the limit has gone.
   */
  get rate(): number {
    const { rate, cutAt, isMeasured, strain } = this.#state;
    const cap = strain < 1 ? this.#cap : Math.min(this.#cap, STRAIN.firstRate / 2 ** strain);
    const seconds = Math.max(0, now() - cutAt) / 1000;
    const growth = isMeasured ? (0.98 + 0.01 * seconds) * 2 ** ((seconds / 15) ** 3) : 1.5 ** seconds;
    return rate ? Math.min(cap, rate * growth) : cap;
  }

  /** Under a meter batches are small, since one that is larger than the plan's burst is refused forever. */
  get batchLimit(): number {
    return Math.ceil(this.rate / 60);
  }

  get asideUntil(): number {
    return this.#state.asideUntil;
  }

  get waitMs(): number {
    return this.#state.nextAt - now();
  }

  spend(calls: number): void {
    const state = this.#state;
    // Timers fire late, so a little lost time is made up.
    state.nextAt = Math.max(state.nextAt, now() - 50) + (1000 * calls) / this.rate;
    // Calls count as accepted until they are refused, since those under way have used the meter already.
    if (now() - state.secondAt > 1000) [state.secondAt, state.secondAccepted] = [now(), state.accepted];
    state.accepted += calls;
  }

  /** A meter whose refusals sound like any other failure shows only in their number. */
  answered(requests: number, failed: number): void {
    this.#state.refusals = Math.max(0, this.#state.refusals - Number(requests > failed) * REFUSALS.perPass);
    const strain = this.#state.strain + (failed - BEARABLE_SHARE * requests) / STRAIN.requestsPerStep;
    this.#state.strain = Math.max(0, Math.min(STRAIN.most, strain));
  }

  /** For calls that were spent and then not taken. */
  refund(calls: number, sentAt: number): void {
    this.#state.accepted -= calls;
    if (sentAt < this.#state.anchorAt) this.#state.anchorAccepted -= calls;
  }

  /** A meter is empty at each refusal, so the calls accepted between two refusals give the plan's rate. */
  refused(calls: number, sentAt: number, pauseMs: number, hintMs = 0): void {
    const state = this.#state;
    this.refund(calls, sentAt);
    if (sentAt < state.cutAt) return;
    state.refusals++;
    if (state.refusals < REFUSALS.forMeter) {
      const askedMs = Math.min(LONGEST_PAUSE_MS, hintMs);
      state.anchorAt += Math.max(0, now() + askedMs - Math.max(now(), state.nextAt));
      state.nextAt = Math.max(state.nextAt, now() + askedMs);
      return;
    }
    state.refusals = REFUSALS.forMeter - 1;
    const [elapsed, current] = [now() - state.anchorAt, this.rate];
    state.isMeasured = Number(elapsed <= ANCHOR_MS);
    if (state.isMeasured) {
      const measured = (1000 * (state.accepted - state.anchorAccepted)) / Math.max(elapsed, 1);
      state.rate = Math.max(LEAST_RATE, Math.min(current, Math.max(measured, state.rate * 0.6)));
    } else {
      const burst = (state.accepted - state.secondAccepted) / Math.max(1, (now() - state.secondAt) / 1000);
      state.rate = Math.min(current, state.rate || Math.max(LEAST_FIRST_RATE, burst / 2));
      [state.anchorAt, state.anchorAccepted] = [now(), state.accepted];
    }
    const pause = Math.min(LONGEST_PAUSE_MS, Math.max(pauseMs, hintMs));
    // Time that the provider itself asked for is not time in which it limited the rate.
    state.anchorAt += Math.min(pause, hintMs);
    state.cutAt = state.nextAt = now() + pause;
  }

  setAside(ms: number): void {
    this.#state.asideUntil = Math.max(this.#state.asideUntil, now() + ms);
  }
}
