import { rawTraces } from "../../schemas/raw.ts";
import type { Catalog } from "../catalog/catalog.ts";
import type { Decoder } from "../decoders/decoder.ts";
import { CONTRACT_DECODER_PREFIX } from "../decoders/events.ts";
import { digest } from "../digest.ts";
import { contractKey, hasTables } from "./contracts.ts";
import type { Contract, DataFile, Extent, Piece } from "./records.ts";

// Stale is computed, never marked: each derived file records a fingerprint of its inputs, and is stale when the
// lake's present inputs give another. So no crash can lose a mark, and a repaired date heals what lies above it.

export const hasScope = ({ holds, to }: Extent, { settings, coverage }: Catalog): boolean =>
  settings.scope === "all" ? !holds : holds !== undefined && coverage.lacking(holds, to).next().done === true;

const hasTraces = (piece: Piece, { settings }: Catalog): boolean => !settings.traces || rawTraces.name in piece.files;

/** Whether a piece holds the raw rows that the lake's settings ask for. */
export const isCurrent = (piece: Piece, catalog: Catalog): boolean =>
  hasScope(piece, catalog) && hasTraces(piece, catalog);

/** Whether it may hold more than those, which can be dropped with no help from a node. */
export const hasSurplus = (piece: Piece, catalog: Catalog): boolean =>
  piece.holds !== undefined && catalog.coverage.hasRemoved(piece.holds) && isCurrent(piece, catalog);

/** Such a file's rows are as good as any, so this alone makes nothing pending. */
export function hasOldLayout(file: DataFile | undefined, table: string, catalog: Catalog): boolean {
  return Boolean(file?.key) && catalog.table(table) !== undefined && file!.layout !== catalog.table(table)!.layout;
}

export const decoderInputs = (decoder: Decoder, version: string, piece: Piece): string =>
  digest([version, decoder.inputs.map((table) => piece.files[table]?.checksum), decoder.addressesBy?.(piece.to)]);

export const isQuiet = ({ census, to }: Piece, contract: Contract, { coverage }: Catalog): boolean =>
  coverage.covers(census?.of ?? [], contract, to) && !census?.logs[contractKey(contract)];

/** Whether a piece has a decoded table's present rows, which may be none. */
export function isDecoded(piece: Piece, name: string, catalog: Catalog): boolean {
  const table = catalog.tables.get(name)!;
  const file = piece.files[name];
  if (file) return file.inputs === decoderInputs(table.decoder!, table.version, piece);
  if (!table.contract) return false;
  if (isQuiet(piece, table.contract, catalog)) return true;
  const empty = piece.decoded?.[CONTRACT_DECODER_PREFIX + table.contract.name]?.empty;
  return empty?.includes(decoderInputs(table.decoder!, table.version, piece)) ?? false;
}

/** The contracts with tables that have logged in a piece, or have not been looked for in it. */
export function* possibleLoggers({ census, to }: Piece, { coverage }: Catalog): Generator<Contract> {
  for (const contract of coverage.lacking(census?.of ?? [], to)) if (hasTables(contract)) yield contract;
  for (const key in census?.logs) yield* coverage.withKey(key).filter(hasTables);
}

/** The decoded tables that a piece lacks or has from other inputs, some perhaps twice. Quiet contracts cost nothing. */
export function* staleTables(piece: Piece, catalog: Catalog): Generator<string> {
  const isStale = (name: string): boolean => !isDecoded(piece, name, catalog);
  yield* catalog.decoders.map(({ id }) => id).filter(isStale);
  for (const contract of possibleLoggers(piece, catalog)) yield* catalog.tablesOf(contract).filter(isStale);
  for (const name in piece.files) if (catalog.tables.get(name)?.contract && isStale(name)) yield name;
}

export const hasFreshCounts = (piece: Piece, decoder: Decoder): boolean =>
  piece.decoded?.[decoder.id]?.inputs === decoderInputs(decoder, decoder.version, piece);

/** Whether decoding would change a piece's tables, or its counts of the logs that do not decode. */
export function needsDecoding(piece: Piece, catalog: Catalog): boolean {
  if (!staleTables(piece, catalog).next().done) return true;
  const loggers = [...possibleLoggers(piece, catalog)].map((contract) => catalog.decoderOf(contract));
  return [...catalog.decoders, ...loggers].some((decoder) => !hasFreshCounts(piece, decoder));
}
