import { once } from "node:events";
import type { Transfer } from "../../lib/abi/transfers.ts";
import type { Cursor, CursorEvent } from "../../lib/consumer/cursor.ts";
import { LiveDecoder } from "../../lib/consumer/decoding.ts";
import { chainEvents } from "../../lib/consumer/events.ts";
import { backfillAdvice } from "../../lib/consumer/start.ts";
import { UsageError, VarveError } from "../../lib/errors.ts";
import type { Contract } from "../../lib/lake/records.ts";
import { log as logger } from "../../lib/log.ts";
import type { Span } from "../../lib/spans.ts";
import { printable } from "../../lib/table.ts";
import { lastBlock } from "../../lib/topics/tail.ts";
import type { LogRow } from "../../schemas/raw.ts";
import { onlyChain } from "../chains.ts";
import type { Context } from "../context.ts";
import { contractsOf, contractsOfFlags } from "../contracts.ts";
import { persist } from "../supervise.ts";

interface TailFlags {
  contract?: string[];
  abi?: string[];
  event?: string[];
  from?: number;
  until?: number;
  final?: boolean;
}

/** Each `--contract` is a configured name or address, or any other address. */
function chosen(known: Contract[], { contract = [], abi }: TailFlags): Contract[] {
  return contract.map((text) => {
    const named = known.find(({ name }) => name === text);
    if (!named && !/0x/i.test(text))
      throw new UsageError(
        `No contract is named ${text}. There are: ${known.map(({ name }) => name).join(", ") || "none"}.`,
      );
    if (named) return named;
    const given = contractsOfFlags([text], abi)[0]!;
    const configured = known.find(({ addresses }) => addresses.includes(given.addresses[0]!));
    return configured && !abi ? { ...configured, addresses: given.addresses, factory: undefined } : given;
  });
}

/** A log as its ABI decodes it, or else as a transfer. That of a configured contract is shown even when it is neither. */
function recordsOf(
  log: LogRow,
  moves: Transfer[],
  decoder: LiveDecoder,
  isFiltered: boolean,
): { event: string | null }[] {
  const isConfigured = decoder.contracts.ownersOf(log).length > 0;
  if (isFiltered && !isConfigured) return [];
  const { block_number, block_hash, transaction_hash, log_index, address: contract, data } = log;
  const topics = [log.topic0, log.topic1, log.topic2, log.topic3].filter(Boolean);
  const place = { kind: "event", block_number, block_hash, transaction_hash, log_index, contract };
  const events = decoder.events(log).map(({ contract: name, event, args }) => ({ ...place, name, event, args }));
  const transfers = moves.map((args) => ({ ...place, event: "Transfer", args }));
  const raw = { ...place, event: null, topics, data };
  if (events.length > 0) return events;
  return transfers.length === 0 && isConfigured ? [raw] : transfers;
}

/** A misspelt name would otherwise look like a quiet chain. */
function eventNames(contracts: Contract[], given: string[]): string[] {
  const declared = contracts.flatMap(({ abis }) => abis.flatMap(({ events }) => events.map(({ name }) => name)));
  const known = [...new Set(["Transfer", ...declared])];
  return given.map((text) => {
    const name = known.find((each) => each === text) ?? known.find((each) => each.toLowerCase() === text.toLowerCase());
    if (name) return name;
    throw new UsageError(
      `No ABI here has an event ${text}. There are: ${known.join(", ")}. For others, give --contract and --abi.`,
    );
  });
}

export default async function (context: Context, flags: TailFlags): Promise<void> {
  const { signal, config } = context;
  const { from, until = Number.POSITIVE_INFINITY } = flags;
  if (flags.abi && !flags.contract) throw new UsageError("--abi needs --contract, to say whose ABI it is.");
  if (from !== undefined && from > until) throw new UsageError(`--from ${from} is after --until ${until}.`);
  const broker = await context.requireBroker();
  const chain = await onlyChain(context);
  const lake = await chain.lake("read");
  const known = chain.entry.contracts ? contractsOf(config!, chain.entry) : lake.settings.contracts;
  const contracts = flags.contract ? chosen(known, flags) : known;
  const decoder = new LiveDecoder(lake.chainId, contracts, lake.children);
  const wanted = flags.event && eventNames(contracts, flags.event);
  const topic = broker.topicsOf(lake.chainId)[flags.final ? "final" : "head"];
  await broker.codec.check();
  await broker.waitFor(topic, signal);
  const print = async (record: object): Promise<void> => {
    if (!process.stdout.write(`${printable(JSON.stringify(record))}\n`))
      await once(process.stdout, "drain", { signal });
  };

  const { high } = await topic.offsets();
  const newest = from === undefined ? await lastBlock(topic, broker.codec) : undefined;
  if (newest && newest.number >= until) return;
  logger.info(`Reading ${topic.name} from ${from === undefined ? "its next block" : `block ${from}`}.`);

  // The lake knows a factory's children only up to its last block. The rest are learnt by reading on from there.
  const first = from ?? (newest?.number ?? -1) + 1;
  const afterLake = (lake.plan.held.at(-1)?.to ?? -1) + 1;
  const startsEarly = afterLake < first && contracts.some(({ factory }) => factory);
  const start = startsEarly ? { block: afterLake } : from === undefined ? { offset: high } : { block: from };
  function onSkip({ from: lost, to }: Span): void {
    if (to >= first)
      throw new VarveError(`Block ${Math.max(lost, first)} is not kept. ${backfillAdvice(lost, to + 1)}.`);
    logger.warn(`Children created in blocks ${lost} to ${to} are unknown. ${backfillAdvice(lost, to + 1)}.`);
  }

  async function show(event: CursorEvent): Promise<void> {
    const isWanted = (number: number): boolean =>
      number <= until && (from === undefined ? (event.cursor.offset ?? 0) > high : number >= from);
    if (event.kind === "reorg") {
      decoder.forgetAbove(event.ancestor.number);
      for (const { number, hash } of event.orphans)
        if (isWanted(number)) await print({ kind: "retraction", block_number: number, block_hash: hash });
    } else if (event.kind === "block") {
      decoder.learn(event.block);
      if (!isWanted(event.cursor.number)) return;
      const moves = decoder.transfers(event.block);
      const records = event.block.logs.flatMap((log, at) =>
        recordsOf(log, moves[at]!, decoder, flags.contract !== undefined),
      );
      for (const record of records) if (!wanted || wanted.includes(record.event ?? "")) await print(record);
    }
  }

  let after: Cursor | undefined;
  await persist("tail", lake.chainId, signal, async () => {
    const source = {
      topic,
      codec: broker.codec,
      isFinal: flags.final ?? false,
      history: { lake, needs: flags.contract && contracts },
      signal,
    };
    for await (const event of chainEvents(startsEarly ? { ...source, onSkip } : source, after ? { after } : start)) {
      if (!event) continue;
      if (event.kind === "safe" && event.block.number >= until) return;
      await show(event);
      after = event.cursor;
      signal.throwIfAborted();
    }
  });
}
