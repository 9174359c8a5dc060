import { sleep } from "../waiting.ts";

const SLOTS = [
  ...["nextAt", "asideUntil", "batchLimit", "rate", "cutAt"],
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

  /** Calls a second. After a refusal it stays near the measured plan for some seconds, then climbs ever faster. */
  get rate(): number {
    const { rate, cutAt } = this.#state;
    const seconds = (now() - cutAt) / 1000;
    return Math.min(this.#cap, rate ? rate * (0.97 + 0.01 * seconds) * 2 ** ((seconds / 15) ** 3) : this.#cap);
  }

  /** Under a meter batches are small, since one that is larger than the plan's burst is refused forever. */
  get batchLimit(): number {
    return Math.min(this.#state.batchLimit || FIRST_BATCH_LIMIT, Math.ceil(this.rate / 60));
  }

  get asideUntil(): number {
    return this.#state.asideUntil;
  }

  async turn(calls: number, signal: AbortSignal): Promise<void> {
    const state = this.#state;
    while (state.nextAt > now()) await sleep(state.nextAt - now(), signal);
    // Timers fire late, so a little lost time is made up.
    state.nextAt = Math.max(state.nextAt, now() - 20) + (1000 * calls) / this.rate;
  }

  accepted(calls: number): void {
    const state = this.#state;
    if (now() - state.secondAt > 1000) [state.secondAt, state.secondAccepted] = [now(), state.accepted];
    state.accepted += calls;
  }

  /** A meter is empty at each refusal, so the calls accepted between two refusals give the plan's rate. */
  refused(sentAt: number, pauseMs: number, hintMs = 0): void {
    const state = this.#state;
    if (sentAt < state.cutAt) return;
    const elapsed = now() - state.anchorAt;
    const current = this.rate;
    if (elapsed > ANCHOR_MS) {
      const burst = (state.accepted - state.secondAccepted) / Math.max(1, (now() - state.secondAt) / 1000);
      state.rate = Math.min(current, Math.max(LEAST_FIRST_RATE, burst, state.rate));
      [state.anchorAt, state.anchorAccepted] = [now(), state.accepted];
    } else {
      const measured = (1000 * (state.accepted - state.anchorAccepted)) / Math.max(elapsed, 1);
      state.rate = Math.max(LEAST_RATE, Math.min(current, Math.max(measured, state.rate * 0.6)));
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
