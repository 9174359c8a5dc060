/** The fields of a log that decoding reads. Text is lowercase `0x` hex, and a topic has 32 bytes. */
export interface RawLog {
  block_number: number;
  address: string;
  topic0: string | null;
  topic1: string | null;
  topic2: string | null;
  topic3: string | null;
  data: string;
}

export interface Parameter {
  /** May be blank. */
  name: string;
  /** As in a JSON ABI, without aliases: `uint256`, `bytes32[2]`, `tuple[]`. */
  type: string;
  indexed?: boolean;
  components?: Parameter[];
}

/** A checked event, as plain JSON. The lake stores it, so that decoding needs neither the ABI file nor ethers. */
export interface AbiEvent {
  name: string;
  /** `Transfer(address,address,uint256)` */
  signature: string;
  /** The hash of the signature, or null for an anonymous event. */
  topic0: string | null;
  inputs: Parameter[];
}

/** How deep arrays and tuples may nest. It bounds the decoder's stack, and the containers made for one word. */
export const MAX_DEPTH = 16;

export const countTopics = (log: RawLog): number =>
  log.topic3 !== null ? 4 : log.topic2 !== null ? 3 : log.topic1 !== null ? 2 : log.topic0 !== null ? 1 : 0;

/** The number of topics in each log of this event. */
export const topicCount = ({ topic0, inputs }: AbiEvent): number =>
  inputs.filter((input) => input.indexed).length + (topic0 === null ? 0 : 1);

/** An indexed string, bytes, array or tuple leaves only its hash in the log. */
export const isHashed = ({ type, indexed }: Parameter): boolean => !!indexed && /^(string|bytes|tuple)$|\]$/.test(type);

/** The types of the parameters and which of them are indexed: all that decides whether a log's bytes fit. */
export const shapeOf = ({ name, signature, inputs }: AbiEvent): string =>
  signature.slice(name.length) + inputs.map((input) => (input.indexed ? "i" : "-")).join("");

/** Keeps the first of the events that differ in nothing but the names of their parameters. */
export function distinct(events: AbiEvent[]): AbiEvent[] {
  const seen = new Set<string>();
  return events.filter((event) => {
    const identity = `${event.topic0} ${event.name}${shapeOf(event)}`;
    return !seen.has(identity) && seen.add(identity);
  });
}
