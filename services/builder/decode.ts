import type { Catalog } from "../../lib/catalog/catalog.ts";
import { DECODER_COLUMNS, type Decoder, type Log, type Output } from "../../lib/decoders/decoder.ts";
import { CONTRACT_DECODER_PREFIX } from "../../lib/decoders/events.ts";
import { addTo } from "../../lib/groups.ts";
import { type ChainLake, newId } from "../../lib/lake/chain-lake.ts";
import { addressesOf, birthsOf, contractKey, countAddresses, hasTables } from "../../lib/lake/contracts.ts";
import { wholeOf } from "../../lib/lake/cover.ts";
import { hasFreshCounts, hasOldLayout, isDecoded, isQuiet, possibleLoggers } from "../../lib/lake/freshness.ts";
import { readBlocks, type Selections } from "../../lib/lake/read.ts";
import type { Census, Contract, Piece } from "../../lib/lake/records.ts";
import { literals } from "../../lib/sql.ts";
import { rawTraces } from "../../schemas/raw.ts";
import { Passes } from "./passes.ts";

/** Past this many, a look-up for each log costs less than a list in the statement. */
const MOST_FILTERED_ADDRESSES = 1000;

function contractsFilter({ settings: { contracts }, children }: Catalog, through: number): string {
  const count = contracts.reduce((sum, contract) => sum + countAddresses(contract, children, through), 0);
  if (count > MOST_FILTERED_ADDRESSES) return "true";
  const addresses = contracts.flatMap((contract) => [...addressesOf(contract, children, through)]);
  const topics = contracts.flatMap(birthsOf).map(({ event }) => event.topic0!);
  const isIn = (column: string, values: string[]): string =>
    values.length > 0 ? `${column} IN (${literals(values)})` : "false";
  return `${isIn(
    "address",
    addresses.map(([address]) => address),
  )} OR ${isIn("topic0", topics)}`;
}

function selectionsFor(decoders: readonly Decoder[], otherLogs?: string): Selections {
  const anyOf = (filters: (string | undefined)[]): string => filters.filter(Boolean).join(" OR ");
  const logs = anyOf([...decoders.map(({ logFilter }) => logFilter), otherLogs]);
  const traces = anyOf(decoders.map(({ traceFilter }) => traceFilter));
  return {
    blocks: { columns: DECODER_COLUMNS.blocks },
    transactions: { columns: DECODER_COLUMNS.transactions },
    logs: logs ? { columns: DECODER_COLUMNS.logs, where: logs } : undefined,
    traces: traces ? { columns: DECODER_COLUMNS.traces, where: traces } : undefined,
  };
}

function logsByOwner({ contracts }: Catalog, logs: readonly Log[]): Map<Contract, Log[]> {
  const owned = new Map<Contract, Log[]>();
  for (const log of logs) {
    const [owners, creators] = [contracts.ownersOf(log), contracts.creatorsOf(log)];
    for (const owner of creators.length > 0 ? new Set([...owners, ...creators]) : owners) addTo(owned, owner, log);
  }
  return owned;
}

/** The piece without what it holds for contracts that are gone, or are now known not to have logged in it. */
function tidied(piece: Piece, catalog: Catalog, builds: (table: string) => boolean): Piece {
  const isWanted = (name: string): boolean => {
    const table = catalog.table(name);
    return table !== undefined && !(table.contract && builds(name) && isQuiet(piece, table.contract, catalog));
  };
  const loggers = new Set([...possibleLoggers(piece, catalog)].map(({ name }) => CONTRACT_DECODER_PREFIX + name));
  const files = Object.entries(piece.files).filter(([name]) => isWanted(name));
  const runs = Object.entries(piece.decoded ?? {}).filter(([id]) => loggers.has(id) || catalog.tables.has(id));
  if (files.length + runs.length === Object.keys({ ...piece.files }).length + Object.keys({ ...piece.decoded }).length)
    return piece;
  return { ...piece, id: newId(), files: Object.fromEntries(files), decoded: Object.fromEntries(runs) };
}

/** Makes a piece's stale decoded files, in one pass over its raw rows. A contract costs nothing until it logs. */
export async function decodePiece(
  lake: ChainLake,
  catalog: Catalog,
  piece: Piece,
  builds: (table: string) => boolean,
): Promise<Piece> {
  const { coverage } = catalog;
  const wants = (name: string): boolean =>
    builds(name) && (!isDecoded(piece, name, catalog) || hasOldLayout(piece.files[name], name, catalog));
  const isDue = (decoder: Decoder): boolean =>
    decoder.outputs.some(({ dataset: { name } }) => wants(name) || (builds(name) && !hasFreshCounts(piece, decoder)));
  function hasContractDue(): boolean {
    for (const contract of possibleLoggers(piece, catalog))
      if (!coverage.covers(piece.census?.of ?? [], contract, piece.to) || isDue(catalog.decoderOf(contract)))
        return true;
    return false;
  }
  const decoders = catalog.decoders.filter(isDue);
  const census: Census | undefined = hasContractDue() ? { of: coverage.present(piece.to), logs: {} } : undefined;
  if (decoders.length === 0 && !census) return tidied(piece, catalog, builds);

  const childCount = coverage.childCount(piece.to);
  const passes = new Passes(lake.workshop, wants);
  const outputs = decoders.map((decoder) => passes.open(decoder));
  const ownOutputs = new Map<Contract, Output | undefined>();
  function outputOf(contract: Contract): Output | undefined {
    if (!ownOutputs.has(contract)) {
      const decoder = hasTables(contract) && catalog.decoderOf(contract);
      ownOutputs.set(contract, decoder && isDue(decoder) ? passes.open(decoder) : undefined);
    }
    return ownOutputs.get(contract);
  }

  try {
    const selections = selectionsFor(decoders, census && contractsFilter(catalog, piece.to));
    for await (const rows of readBlocks(lake, wholeOf(piece), selections)) {
      const block = { ...rows, hasTraces: rawTraces.name in piece.files };
      for (const [at, decoder] of decoders.entries()) decoder.decode(block, outputs[at]!);
      for (const [contract, logs] of census ? logsByOwner(catalog, block.logs) : []) {
        census!.logs[contractKey(contract)] = (census!.logs[contractKey(contract)] ?? 0) + logs.length;
        const output = outputOf(contract);
        if (output) catalog.decoderOf(contract).decode({ ...block, logs }, output);
      }
    }
  } catch (error) {
    passes.abandon();
    throw error;
  }
  // A child that was found meanwhile, in an earlier piece, may have had logs that were passed over.
  if (coverage.childCount(piece.to) !== childCount) {
    passes.abandon();
    return decodePiece(lake, catalog, piece, builds);
  }
  return tidied({ ...(await passes.sealInto(piece)), id: newId(), ...(census && { census }) }, catalog, builds);
}
