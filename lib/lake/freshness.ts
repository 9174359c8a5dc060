import { rawTraces } from "../../schemas/raw.ts";
import type { Catalog } from "../catalog/catalog.ts";
import { isContractsTable } from "../catalog/tables.ts";
import type { Decoder } from "../decoders/decoder.ts";
import { digest } from "../digest.ts";
import { partsOf } from "./cover.ts";
import type { Day, Extent, Model, Partition, Piece } from "./records.ts";

// Stale is computed, never marked: each derived file records a fingerprint of its inputs, and is stale when the
// lake's present inputs give another. So no crash can lose a mark, and a repaired date heals what lies above it.

export interface Status {
  status: "pending" | "running" | "done" | "failed";
  /** Whether building would change it now: it is not waiting for a backfill or for a failed input. */
  isBuildable: boolean;
}

const hasScope = (piece: Extent, { settings, contracts }: Catalog): boolean =>
  settings.scope === "all" ? !piece.holds : piece.holds?.join() === contracts.holds(piece.to).join();

const hasTraces = (piece: Piece, { settings }: Catalog): boolean => !settings.traces || rawTraces.name in piece.files;

/** Whether a piece holds the raw rows that the lake's settings ask for. */
export const isCurrent = (piece: Piece, catalog: Catalog): boolean =>
  hasScope(piece, catalog) && hasTraces(piece, catalog);

export const decoderInputs = (decoder: Decoder, version: string, piece: Piece): string =>
  digest([version, decoder.inputs.map((table) => piece.files[table]?.checksum), decoder.addressesBy?.(piece.to)]);

/** The decoded tables that a piece lacks or has from other inputs. */
export function staleOutputs(piece: Piece, catalog: Catalog): string[] {
  return catalog.decoders.flatMap((decoder) => {
    const areCountsStale = piece.undecoded?.[decoder.id]?.inputs !== decoderInputs(decoder, decoder.version, piece);
    const stale = decoder.outputs.filter(
      ({ dataset, version }) => piece.files[dataset.name]?.inputs !== decoderInputs(decoder, version, piece),
    );
    return [...stale.map(({ dataset }) => dataset.name), ...(areCountsStale ? [decoder.id] : [])];
  });
}

export function modelInputs(
  model: Model,
  partitions: Record<string, Partition>,
  through: number,
  catalog: Catalog,
): string {
  const { contracts, settings } = catalog;
  // A checksum covers values but not the names of their columns, so what decides those counts too.
  function fingerprintOf(input: string): unknown {
    if (isContractsTable(input)) {
      return contracts.active(through).map(({ contract }) => {
        const { name, symbol, decimals, isWrapper } = contract;
        return [name, symbol, decimals, isWrapper, contracts.fingerprint(contract, through)];
      });
    }
    const seed = settings.seeds.find(({ name }) => name === input);
    if (seed) return [seed.file.checksum, seed.columns];
    const { version, built } = partitions[input] ?? {};
    return [built?.checksum, version, built?.inputs];
  }
  return digest([catalog.tables.get(model.name)!.version, model.inputs.map(fingerprintOf)]);
}

/** The status of each of a published date's partitions, those that it should have and those that it should not. */
export function statusesOf(day: Day, catalog: Catalog): Record<string, Status> {
  if (!day.span) return {};
  const parts = partsOf(day, catalog.settings.batches);
  const stale = new Set(parts.flatMap((part) => staleOutputs(part, catalog)));
  const isScoped = parts.every((part) => hasScope(part, catalog));
  const statuses: Record<string, Status> = {};
  /** Partitions that were built from what the lake holds, though that itself awaits a backfill. */
  const usable = new Set<string>();

  for (const [name, { layer, version, model, decoder }] of catalog.tables) {
    const partition = day.partitions[name];
    let isStale = !partition?.built || (layer === "decoded" && (stale.has(name) || partition.version !== version));
    let isBuildable = layer === "decoded" && (isStale || stale.has(decoder!.id));
    let isFailed = false;
    if (model) {
      const inputs = modelInputs(model, day.partitions, day.span.to, catalog);
      const isReady = model.inputs.every((input) => usable.has(input) || !catalog.tables.has(input));
      isFailed = isReady && partition?.failure?.inputs === inputs;
      isStale = !isReady || partition?.built?.inputs !== inputs;
      isBuildable = isReady && !isFailed && (isStale || partition?.failure !== undefined);
    }
    if (!isStale) usable.add(name);
    let status: Status["status"] = isStale || !isScoped ? "pending" : "done";
    if (isFailed) status = "failed";
    if (day.placing.includes(name)) status = "running";
    statuses[name] = { status, isBuildable };
  }
  for (const name of Object.keys(day.partitions)) {
    // Traces that were paid for stay when they are switched off. A derived table that is no longer defined goes.
    statuses[name] ??=
      name === rawTraces.name ? { status: "done", isBuildable: false } : { status: "pending", isBuildable: true };
  }
  return statuses;
}
