import { type AbiEvent, countTopics, isHashed, type Parameter, type RawLog, topicCount } from "./event.ts";
import { sizeAt, WORD, wordReader } from "./words.ts";

/** Offsets may overlap, but decoding gives up once it has read this many times the size of the log's data. */
const MAX_INFLATION = 4;

/** The hex digits that the current log may still read. Decoding is synchronous, so one counter serves every event. */
let allowance = 0;

/** Whether the data holds `size` digits at `at` and the allowance covers them. It precedes every allocation. */
function claim(hex: string, at: number, size: number): boolean {
  allowance -= size;
  return at + size <= hex.length && allowance >= 0;
}

/** A value's place in the head of a tuple or an array. Whoever holds the head has claimed it. */
interface Slot {
  size: number;
  dynamic: boolean;
  /** `base` is where the head starts, from which offsets count. Undefined means that the log does not decode. */
  read(hex: string, at: number, base: number): unknown;
}

type Body<Value = unknown> = (hex: string, at: number) => Value | undefined;

/** An offset is followed as given: Solidity 0.4 leaves bytes unpadded, so it need not be a multiple of 32. */
const behindOffset = (headSize: number, body: Body): Slot => ({
  size: WORD,
  dynamic: true,
  read(hex, at, base) {
    const start = base + 2 * sizeAt(hex, at);
    return claim(hex, start, headSize) ? body(hex, start) : undefined;
  },
});

const container = (dynamic: boolean, size: number, body: Body): Slot =>
  dynamic ? behindOffset(size, body) : { size, dynamic, read: body };

/** A length word, then that many units. */
const counted = (unitSize: number, read: (hex: string, at: number, count: number) => unknown): Slot =>
  behindOffset(WORD, (hex, at) => {
    const count = sizeAt(hex, at);
    return claim(hex, at + WORD, count * unitSize) ? read(hex, at + WORD, count) : undefined;
  });

const BYTES = counted(2, (hex, at, count) => `0x${hex.slice(at, at + 2 * count)}`);
const STRING = counted(2, (hex, at, count) => Buffer.from(hex.slice(at, at + 2 * count), "hex").toString());

function array(element: Slot, length: number | undefined): Slot {
  const read = (hex: string, at: number, count: number) => {
    const values = [];
    for (let i = 0; i < count; i++) {
      const value = element.read(hex, at + i * element.size, at);
      if (value === undefined) return undefined;
      values.push(value);
    }
    return values;
  };
  if (length === undefined) return counted(element.size, read);
  return container(element.dynamic, length * element.size, (hex, at) => read(hex, at, length));
}

function tuple(components: Parameter[]): Slot {
  const isUnique = (name: string) => name !== "" && components.filter((other) => other.name === name).length === 1;
  let size = 0;
  const fields = components.map((component, position) => {
    const slot = slotOf(component);
    size += slot.size;
    return { key: isUnique(component.name) ? component.name : position, slot, offset: size - slot.size };
  });
  // Every key is already an own property of a copy of this, so assigning to `__proto__` reaches no setter.
  const blank: Record<string, unknown> = Object.fromEntries(fields.map(({ key }) => [key, null]));
  const dynamic = fields.some(({ slot }) => slot.dynamic);
  return container(dynamic, size, (hex, at) => {
    const values = { ...blank };
    for (const { key, slot, offset } of fields) {
      const value = slot.read(hex, at + offset, at);
      if (value === undefined) return undefined;
      values[key] = value;
    }
    return values;
  });
}

function slotOf(parameter: Parameter): Slot {
  const { type, components } = parameter;
  const [, element, length] = /^(.+)\[(\d*)\]$/.exec(type) ?? [];
  if (element) return array(slotOf({ ...parameter, type: element }), length ? Number(length) : undefined);
  if (type === "tuple") return tuple(components!);
  if (type === "bytes") return BYTES;
  if (type === "string") return STRING;
  return { size: WORD, dynamic: false, read: wordReader(type) };
}

const TOPICS: ((log: RawLog) => string | null)[] = [
  (log) => log.topic0,
  (log) => log.topic1,
  (log) => log.topic2,
  (log) => log.topic3,
];

/**
 * Compiles an event into a function that gives a log's values in the order of the inputs, or undefined when the log is
 * another event's or its bytes do not fit. It never throws. Data past what the event needs is ignored.
 *
 * Addresses, bytes and the hashes of indexed values are lowercase hex; integers are numbers up to 48 bits and decimal
 * text above; a tuple is an object keyed by name, or by position where a name is blank or repeated.
 */
export function compileEvent(event: AbiEvent): (log: RawLog) => unknown[] | undefined {
  const { topic0 } = event;
  const topics = topicCount(event);
  let nextTopic = topic0 === null ? 0 : 1;
  let headSize = 0;
  const readers = event.inputs.map((input): ((log: RawLog) => unknown) => {
    if (input.indexed) {
      const topicOf = TOPICS[nextTopic++]!;
      if (isHashed(input)) return topicOf;
      const read = wordReader(input.type);
      return (log) => read(topicOf(log)!, 2);
    }
    const { size, read } = slotOf(input);
    const at = 2 + headSize;
    headSize += size;
    return (log) => read(log.data, at, 2);
  });

  return (log) => {
    if (countTopics(log) !== topics || (topic0 !== null && log.topic0 !== topic0)) return undefined;
    allowance = MAX_INFLATION * (log.data.length - 2);
    if (!claim(log.data, 2, headSize)) return undefined;
    const values = [];
    for (const read of readers) {
      const value = read(log);
      if (value === undefined) return undefined;
      values.push(value);
    }
    return values;
  };
}
