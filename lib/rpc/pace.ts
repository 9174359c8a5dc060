const SLOTS = [
  ...["nextAt", "asideUntil", "batchLimit", "rate", "cutAt", "isMeasured"],
  ...["accepted", "anchorAt", "anchorAccepted", "secondAt", "secondAccepted"],
] as const;
export const PACE_SLOTS = SLOTS.length;

const FIRST_BATCH_LIMIT = 100;
const LEAST_RATE = 2;
/** One refusal says little, so the first guess at a plan is never a crawl. */
const LEAST_FIRST_RATE = 50;
const LONGEST_PAUSE_MS = 60_000;
const ANCHOR_MS = 20_000;

/** The same in every thread. */
export const now = (): number => performance.timeOrigin + performance.now();

/**
 * How fast one endpoint may be called. The numbers are in memory that all threads share, since a provider meters
 * them together. Updates race without a lock: the worst outcome is one request sent early.
 */
export class Pace {
  readonly #state = {} as Record<(typeof SLOTS)[number], number>;
  readonly #cap: number;

  constructor(memory: Float64Array, cap = Number.POSITIVE_INFINITY) {
    this.#cap = cap;
    for (const [slot, name] of SLOTS.entries()) {
      Object.defineProperty(this.#state, name, { get: () => memory[slot], set: (value) => (memory[slot] = value) });
    }
  }

  /**
   * Calls a second. A first guess grows quickly, until a second refusal measures the plan. Then the rate stays near
   * that for some seconds, and climbs ever faster in case the limit has gone.
   */
  get rate(): number {
    const { rate, cutAt, isMeasured } = this.#state;
    const seconds = Math.max(0, now() - cutAt) / 1000;
    const growth = isMeasured ? (0.98 + 0.01 * seconds) * 2 ** ((seconds / 15) ** 3) : 1.5 ** seconds;
    return rate ? Math.min(this.#cap, rate * growth) : this.#cap;
  }

  /** Under a meter batches are small, since one that is larger than the plan's burst is refused forever. */
  get batchLimit(): number {
    return Math.min(this.#state.batchLimit || FIRST_BATCH_LIMIT, Math.ceil(this.rate / 60));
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

  /** A meter is empty at each refusal, so the calls accepted between two refusals give the plan's rate. */
  refused(calls: number, sentAt: number, pauseMs: number, hintMs = 0): void {
    const state = this.#state;
    state.accepted -= calls;
    if (sentAt < state.anchorAt) state.anchorAccepted -= calls;
    if (sentAt < state.cutAt) return;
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

  shrink(size: number): void {
    this.#state.batchLimit = Math.min(this.#state.batchLimit || FIRST_BATCH_LIMIT, Math.ceil(size / 2));
  }

  setAside(ms: number): void {
    this.#state.asideUntil = Math.max(this.#state.asideUntil, now() + ms);
  }
}
