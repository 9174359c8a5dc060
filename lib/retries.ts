import { OutageError, VarveError } from "./errors.ts";
import { reportTrouble, STALL_MS } from "./trouble.ts";
import { backoffMs, sleep } from "./waiting.ts";

/** Failures that are further apart than this are not of one outage. */
const CALM_MS = 120_000;
/** A coordinator that is loading or moving is no news. */
const QUIET_FAILURES = 2;
const MOST_DOUBTS = 10;

/** For work that starts again from what is stored whenever a service has been away. */
export class Retries {
  readonly #name: string;
  readonly #chainId: number;
  #failures = 0;
  #doubts = 0;
  #failedAt = 0;

  constructor(name: string, chainId: number) {
    this.#name = name;
    this.#chainId = chainId;
  }

  /** Waits until the next attempt is due, or throws what no attempt will mend. */
  async after(error: unknown, signal: AbortSignal): Promise<void> {
    if (!(error instanceof OutageError)) throw error;
    if (Date.now() - this.#failedAt > CALM_MS) this.#failures = this.#doubts = 0;
    this.#failedAt = Date.now();
    this.#doubts = error.isDoubtful ? this.#doubts + 1 : 0;
    if (this.#doubts === MOST_DOUBTS) {
      const advice = "This is not known to pass by itself, and has come ten times in a row. See the server's log.";
      throw new VarveError(`${error.message} ${advice}`, { cause: error });
    }
    const waitMs = backoffMs(++this.#failures + 1, 5000);
    const text = `The ${this.#name} is waiting, and will go on by itself. ${error.message}`;
    if (this.#failures > QUIET_FAILURES || error.isDoubtful)
      reportTrouble({ service: error.service, chainId: this.#chainId, text }, waitMs + STALL_MS);
    await sleep(waitMs, signal);
  }
}
