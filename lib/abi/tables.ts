import type { Column } from "../../schemas/dataset.ts";
import { groupBy } from "../groups.ts";
import { columnsOf, kindOf, snakeCase } from "./columns.ts";
import { compileEvent } from "./decode.ts";
import { type AbiEvent, countTopics, distinct, isHashed, type RawLog, shapeOf, topicCount } from "./event.ts";
import { wordReader } from "./words.ts";

/** Raise this when the same log and ABI would give another row, so that lakes rebuild their event tables. */
const REVISION = 1;

export interface Contract {
  name: string;
  /** From its block on, an entry replaces earlier events of the same topic0 and topic count, and leaves the others. */
  abis: { events: AbiEvent[]; fromBlock: number }[];
}

export interface EventTable {
  name: string;
  /** The event's name in the ABI. */
  event: string;
  /** The parameters only. */
  columns: Record<string, Column>;
  /** Plain JSON that holds all that decides this table's rows, and nothing that only concerns other tables. */
  layouts: unknown;
}

export interface DecodedEvent {
  table: EventTable;
  event: AbiEvent;
  /** Every column of the table, null where this overload has no such parameter. */
  values: Record<string, string | number | boolean | null>;
}

export interface EventTables {
  tables: EventTable[];
  /** Undefined unless exactly one event fits the log. The caller has matched the address. */
  decode(log: RawLog): DecodedEvent | undefined;
}

/** An event and the blocks in which it applies. `until` is excluded. */
interface Span {
  event: AbiEvent;
  from: number;
  until: number | null;
}

const selectorOf = (event: AbiEvent) => `${event.topic0 ?? event.signature}/${topicCount(event)}`;
const covers = ({ from, until }: Span, block: number) => from <= block && (until === null || block < until);

/** An event that a later ABI repeats keeps its one span, so an upgrade rebuilds only the tables that it changes. */
function spansOf({ abis }: Contract): Span[] {
  const spans: Span[] = [];
  for (const from of [...new Set(abis.map((abi) => abi.fromBlock))].sort((a, b) => a - b)) {
    const events = distinct(abis.flatMap((abi) => (abi.fromBlock === from ? abi.events : [])));
    const selectors = new Set(events.map(selectorOf));
    const added = new Map(events.map((event) => [JSON.stringify(event), event]));
    for (const span of spans) {
      if (span.until !== null || !selectors.has(selectorOf(span.event))) continue;
      if (!added.delete(JSON.stringify(span.event))) span.until = from;
    }
    for (const event of added.values()) spans.push({ event, from, until: null });
  }
  return spans;
}

/** The events that can take a log from an anonymous one: by fitting it too, or by owning its first topic. */
function rivalsOf(span: Span, spans: Span[]): string[] {
  if (span.event.topic0 !== null) return [];
  const first = span.event.inputs.find((input) => input.indexed)!;
  const couldEmit = (topic0: string) => isHashed(first) || wordReader(first.type)(topic0, 2) !== undefined;
  return spans
    .filter((other) => other !== span && (covers(other, span.from) || covers(span, other.from)))
    .filter(({ event }) => topicCount(event) === topicCount(span.event) && (!event.topic0 || couldEmit(event.topic0)))
    .map(({ event, from, until }) => `${event.topic0 ?? shapeOf(event)} ${from}:${until ?? ""}`)
    .sort();
}

interface Decoder extends Span {
  topics: number;
  decode(log: RawLog): DecodedEvent | undefined;
}

function decoderOf(span: Span, table: EventTable, names: string[]): Decoder {
  const { event } = span;
  const read = compileEvent(event);
  // A narrow integer may share a column with a wide one, which is text.
  const convert = event.inputs.map((input, i) =>
    kindOf(input) === "json" ? JSON.stringify : kindOf(input) !== table.columns[names[i]!]!.kind ? String : undefined,
  );
  const blank: DecodedEvent["values"] = Object.fromEntries(Object.keys(table.columns).map((name) => [name, null]));
  const decode = (log: RawLog) => {
    const inputs = read(log);
    if (inputs === undefined) return undefined;
    const values = { ...blank };
    for (let i = 0; i < inputs.length; i++) {
      values[names[i]!] = convert[i] ? convert[i]!(inputs[i]) : (inputs[i] as string | number | boolean);
    }
    return { table, event, values };
  };
  return { ...span, topics: topicCount(event), decode };
}

const suffixes = new Map<string, string>();

function tableNamer({ name }: Contract): (event: AbiEvent) => string {
  const prefix = `decoded_${snakeCase(name)}_`;
  return (event) => {
    if (!suffixes.has(event.name)) suffixes.set(event.name, snakeCase(event.name) || "event");
    return prefix + suffixes.get(event.name);
  };
}

/** The names of `eventTables`, at a small part of its cost. */
export const tableNames = (contract: Contract): Set<string> =>
  new Set(contract.abis.flatMap(({ events }) => events).map(tableNamer(contract)));

/** A contract's tables, one for each event name, and the decoder that fills them. */
export function eventTables(contract: Contract): EventTables {
  const spans = spansOf(contract);
  const nameOf = tableNamer(contract);
  const decoders: Decoder[] = [];
  const tables = [...groupBy(spans, ({ event }) => nameOf(event))].map(([name, members]) => {
    const { columns, names } = columnsOf(members.map((span) => span.event));
    const events = members.map((span, i) => ({ ...span, columns: names[i], rivals: rivalsOf(span, spans) }));
    const table = { name, event: members[0]!.event.name, columns, layouts: { revision: REVISION, events } };
    decoders.push(...members.map((span, i) => decoderOf(span, table, names[i]!)));
    return table;
  });
  const byTopic0 = groupBy(decoders, (decoder) => decoder.event.topic0);

  function decode(log: RawLog): DecodedEvent | undefined {
    const topics = countTopics(log);
    const applies = (decoder: Decoder) => decoder.topics === topics && covers(decoder, log.block_number);
    const named = byTopic0.get(log.topic0);
    let found: DecodedEvent | undefined;
    for (const decoder of (named?.some(applies) ? named : byTopic0.get(null)) ?? []) {
      const decoded = applies(decoder) ? decoder.decode(log) : undefined;
      // Two events fit, and a guess could put values in the wrong columns.
      if (decoded && found) return undefined;
      found ??= decoded;
    }
    return found;
  }
  return { tables, decode };
}
