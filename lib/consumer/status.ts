import type { Topic } from "../topics/topic.ts";
import { troublesOf } from "../trouble.ts";
import type { Cursor } from "./cursor.ts";

export interface Status {
  /** `standby` while another member has the chain, and `waiting` while Kafka or the registry is away. */
  state: "connecting" | "standby" | "reading" | "waiting";
  /** What it waits for. */
  reason?: string;
  /** The last block that you have handled. */
  block?: number;
  /** Offsets between that and the topic's end as it was last seen. Absent while the lake is being read. */
  lag?: number;
}

/** Tells a subscriber how it stands: at each change of state, and once a second. */
export class StatusReporter {
  /** After the last event that was handled. */
  cursor?: Cursor;
  readonly #report: () => void;
  readonly #timer: NodeJS.Timeout;
  #state: Status["state"] = "connecting";

  constructor(topic: Topic, chainId: number, onStatus?: (status: Status) => void) {
    this.#report = () => {
      const trouble = troublesOf(chainId).find(({ service }) => service === "kafka" || service === "registry");
      const { number, offset } = this.cursor ?? {};
      // A transaction's marker, which nobody is given, follows the last record.
      const lag = offset && topic.end !== undefined ? Math.max(0, topic.end - offset - 1) : undefined;
      onStatus?.({ state: trouble ? "waiting" : this.#state, reason: trouble?.text, block: number, lag });
    };
    this.#timer = setInterval(this.#report, 1000).unref();
  }

  enter(state: Status["state"]): void {
    if (state === this.#state) return;
    this.#state = state;
    this.#report();
  }

  close(): void {
    clearInterval(this.#timer);
  }
}
