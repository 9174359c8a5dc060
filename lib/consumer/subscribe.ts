import type { Block, LogRow } from "../../schemas/raw.ts";
import { parseAbi } from "../abi/load.ts";
import { parseAddress } from "../chain/address.ts";
import type { BlockRef } from "../chain/node.ts";
import { FencedError, UsageError } from "../errors.ts";
import { Lake } from "../lake/lake.ts";
import type { Contract } from "../lake/records.ts";
import { log } from "../log.ts";
import { Retries } from "../retries.ts";
import { Broker, type KafkaOptions } from "../topics/broker.ts";
import type { Membership, Tenure } from "../topics/membership.ts";
import { type Cursor, type CursorEvent, cursorText, parseCursor } from "./cursor.ts";
import { type DecodedLog, LiveDecoder } from "./decoding.ts";
import { chainEvents } from "./events.ts";
import { checkStart, type Start } from "./start.ts";
import { type Status, StatusReporter } from "./status.ts";

export interface ContractFilter {
  address: string | readonly string[];
  /** JSON, an artifact, or human-readable `event …` lines; parsed or as text. */
  abi?: string | object;
  /** Given back in each decoded event. The first address, by default. */
  name?: string;
}

type StoredCursor = string | null | undefined;

export interface SubscribeOptions extends KafkaOptions {
  chainId: number;
  /** One member of a group reads a chain at a time. The others wait to take over. */
  group: string;
  /** `head` by default. `final` has no reorgs, and trails by the chain's finality. */
  topic?: "head" | "final";
  /**
   * A stored event's cursor. Null says that you hold nothing, so the reading starts at `from`. Only without this option
   * does the group's own position count. In a group of several members, give a function that reads it: that is called
   * whenever this member takes the chain over.
   */
  cursor?: StoredCursor | (() => StoredCursor | Promise<StoredCursor>);
  /** Where a group with no position begins. The topic's oldest block, by default. */
  from?: Start;
  /** Keeps only these contracts' logs, with their transactions. Every block still comes. */
  contracts?: readonly ContractFilter[];
  /** A directory or `s3://` URL, read first when the start is older than the topic. */
  lake?: string;
  /** A member that takes longer over one event gives the chain up, and joins again afterwards. Five minutes by default. */
  maxPollIntervalMs?: number;
  /** Called at each change of state, and once a second. */
  onStatus?(status: Status): void;
  /** Ends the iteration quietly. */
  signal?: AbortSignal;
}

/** Store `cursor` in the transaction that applies the event, and nothing is lost or applied twice. */
export type StreamEvent = { cursor: string } & (
  | { kind: "block"; block: Block; events: DecodedLog[]; undecoded: LogRow[] }
  /** Undo everything above `ancestor`. `orphans` are newest first. */
  | { kind: "reorg"; ancestor: BlockRef; orphans: readonly BlockRef[] }
  /** This block and all before it are final. */
  | { kind: "safe"; block: BlockRef }
);

function contractOf({ address, abi, name }: ContractFilter): Contract {
  const addresses = [address].flat().map(parseAddress);
  const events =
    abi && parseAbi(typeof abi === "string" ? abi.trim() : JSON.stringify(abi), `the ABI of ${addresses[0]}`);
  return { name: name ?? addresses[0]!, addresses, fromBlock: 0, abis: events ? [{ events, fromBlock: 0 }] : [] };
}

function present(event: CursorEvent, decoder?: LiveDecoder): StreamEvent {
  const cursor = cursorText(event.cursor);
  if (event.kind === "reorg") return { ...event, cursor };
  if (event.kind === "safe")
    return { kind: "safe", block: { number: event.block.number, hash: event.block.hash }, cursor };
  if (!decoder) return { ...event, events: [], undecoded: [], cursor };
  const block = decoder.contracts.narrow(event.block) ?? {
    header: event.block.header,
    transactions: [],
    logs: [],
    traces: [],
  };
  const decoded = block.logs.map((log) => decoder.events(log));
  const undecoded = block.logs.filter((_, at) => decoded[at]!.length === 0);
  return { kind: "block", block, events: decoded.flat(), undecoded, cursor };
}

function checkOptions({
  chainId,
  group,
  brokers,
  registry,
  topic = "head",
  cursor,
  from,
  maxPollIntervalMs = 1,
}: SubscribeOptions): void {
  if (!Number.isSafeInteger(chainId) || !group || !brokers || !registry || !["head", "final"].includes(topic))
    throw new UsageError('subscribe needs brokers, registry, chainId and group, and topic is "head" or "final".');
  if (!(maxPollIntervalMs >= 1 && maxPollIntervalMs < 2 ** 31))
    throw new UsageError("maxPollIntervalMs is from 1 to 2147483647.");
  if (from) checkStart(from);
  if (cursor && typeof cursor !== "function") parseCursor(cursor);
}

/** Where a member that has just been given the chain goes on. `own` is how far it got itself. */
async function resumption(
  { cursor, group, from }: SubscribeOptions,
  tenure: Tenure,
  own: Cursor | undefined,
  hasStoodBy: boolean,
): Promise<Start | { after: Cursor } | undefined> {
  const isGiven = cursor !== undefined && typeof cursor !== "function";
  if (isGiven && hasStoodBy) {
    throw new FencedError(
      `Another member of group ${group} has read this chain since the cursor was given. Subscribe again, or give cursor as a function.`,
    );
  }
  const stored = typeof cursor === "function" ? await cursor() : undefined;
  if (stored) return { after: parseCursor(stored) };
  if (own && !hasStoodBy) return { after: own };
  if (typeof cursor === "string" && cursor) return { after: parseCursor(cursor) };
  // An application that keeps a cursor and has none holds nothing, wherever its group may stand.
  const committed = cursor === undefined ? await tenure.committed() : undefined;
  if (!committed) return from;
  // An operator's tool sets the offset alone.
  const after = /^\d+\/0x/.test(committed.metadata ?? "") ? parseCursor(committed.metadata!) : undefined;
  return after && (after.offset ?? 0) === committed.offset ? { after } : { offset: committed.offset };
}

/**
 * A chain's events, in order. It waits out a broker's outage. The group's position moves past an event when the next
 * is asked for, so without a stored `cursor` a restart may repeat the last few.
 *
 *     for await (const event of subscribe({ brokers, registry, chainId: 1, group: "my-app" })) …
 */
export async function* subscribe(options: SubscribeOptions): AsyncGenerator<StreamEvent, void> {
  const {
    chainId,
    group,
    topic: kind = "head",
    maxPollIntervalMs = 300_000,
    signal = new AbortController().signal,
  } = options;
  checkOptions(options);
  const decoder = options.contracts?.length ? new LiveDecoder(chainId, options.contracts.map(contractOf)) : undefined;
  const broker = new Broker(options);
  broker.checkOwnGroup(group);
  const lake = options.lake ? await Lake.open(options.lake, "read") : undefined;
  const topic = broker.topicsOf(chainId)[kind];
  const status = new StatusReporter(topic, chainId, options.onStatus);
  const retries = new Retries(`subscriber of group ${group}`, chainId);
  let membership: Membership | undefined;
  let leaving: Promise<void> | undefined;
  function giveUp(): void {
    log.warn(
      { chain: chainId },
      `A member of group ${group} has held one event past maxPollIntervalMs, and gives the chain up.`,
    );
    status.enter("standby");
    leaving = membership!.leave();
  }
  try {
    await broker.codec.check();
    await broker.waitFor(topic, signal);
    const history = lake && { lake: await lake.chain(chainId), needs: decoder?.contracts.all };
    membership = broker.join(group, [topic]);
    let hasStoodBy = false;
    /** What this member committed last, while it is to be checked that nobody has moved the group on since. */
    let left: { committed?: string } | undefined;
    let committed: string | undefined;
    for (;;) {
      let tenure: Tenure | undefined;
      try {
        tenure = await membership.tenure(topic.name, signal, 1000);
        if (!tenure) {
          hasStoodBy ||= membership.isJoined;
          if (membership.isJoined) status.enter("standby");
          continue;
        }
        if (left) hasStoodBy ||= ((await tenure.committed())?.metadata ?? undefined) !== left.committed;
        const start = await resumption(options, tenure, status.cursor, hasStoodBy);
        status.cursor = start && "after" in start ? start.after : undefined;
        [hasStoodBy, left] = [false, undefined];
        status.enter("reading");
        const source = { topic, codec: broker.codec, isFinal: kind === "final", history, signal: tenure.signal };
        for await (const event of chainEvents(source, start)) {
          if (!event) continue;
          const presented = present(event, decoder);
          const timer = setTimeout(giveUp, maxPollIntervalMs).unref();
          try {
            yield presented;
          } finally {
            clearTimeout(timer);
          }
          status.cursor = event.cursor;
          if (leaving) break;
          tenure.commit(event.cursor.offset ?? 0, presented.cursor);
          committed = presented.cursor;
          tenure.signal.throwIfAborted();
        }
        await leaving;
        [membership, leaving, left] = [broker.join(group, [topic]), undefined, { committed }];
      } catch (error) {
        // To lose the chain to another member is no outage.
        if (signal.aborted || error !== tenure?.signal.reason) await retries.after(error, signal);
      }
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    status.close();
    await (leaving ?? membership?.leave());
    await Promise.all([broker.close(), lake?.close()]);
  }
}
