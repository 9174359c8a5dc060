const SLOTS = ["size", "ceiling", "wait", "due"] as const;
export const LIMIT_SLOTS = SLOTS.length;

/** Requests that must pass between two probes that fail. */
const WAIT = { least: 4, most: 1000 };

/** Numbers that live in `memory`, which threads may share. */
export function fieldsIn<Name extends string>(memory: Float64Array, names: readonly Name[]): Record<Name, number> {
  const fields = {} as Record<Name, number>;
  for (const [slot, name] of names.entries())
    Object.defineProperty(fields, name, { get: () => memory[slot], set: (value) => (memory[slot] = value) });
  return fields;
}

/**
 * How much a node takes at once (calls, blocks or addresses), found by experiment. One request at a time may probe
 * above the size that is known to pass, and each probe that fails doubles the wait for the next.
 */
export class Limit {
  readonly #state: Record<(typeof SLOTS)[number], number>;
  most: number;

  constructor(first: number, most: number, memory: Float64Array = new Float64Array(LIMIT_SLOTS)) {
    this.most = most;
    this.#state = fieldsIn(memory, SLOTS);
    this.#state.size ||= first;
  }

  get size(): number {
    return Math.min(this.#state.size, this.most);
  }

  /** The next probe: half way to the least size that has failed or, once that is near, well past it. */
  get reach(): number {
    const { size, ceiling } = this.#state;
    const halfWay = Math.floor((size + ceiling) / 2);
    return Math.min(this.most, !ceiling ? 4 * size : halfWay > 1.05 * size ? halfWay : 2 * size);
  }

  /** How much of `wanted` to ask for now. More than `size` is a probe. */
  take(wanted: number): number {
    if (wanted <= this.size || this.size === this.most || this.#state.due > 0) return Math.min(wanted, this.size);
    this.#state.due = 2 * WAIT.most;
    return Math.min(wanted, this.reach);
  }

  passed(size: number): void {
    const state = this.#state;
    state.due--;
    if (size <= state.size) return;
    [state.size, state.due] = [size, 0];
    if (size >= state.ceiling) state.ceiling = state.wait = 0;
  }

  probeFailed(size: number): void {
    const state = this.#state;
    // Requests that were under way when the size was lowered were no probes.
    if (state.due <= state.wait) return;
    // The first failure may be bad luck, so the next probe is the same, and comes at once.
    if (state.wait > 0) state.ceiling = Math.min(size, state.ceiling || size);
    state.due = state.wait && Math.min(WAIT.most, 2 * state.wait);
    state.wait = state.due || WAIT.least / 2;
  }

  /** `size` has passed where `failed` did not. */
  lower(size: number, failed: number): void {
    if (size < this.#state.size)
      Object.assign(this.#state, { size, ceiling: failed, wait: WAIT.least, due: WAIT.least });
  }
}
