import { rmSync } from "node:fs";
import type { Catalog } from "../../lib/catalog/catalog.ts";
import { DECODER_COLUMNS, type Decoder, type Output } from "../../lib/decoders/decoder.ts";
import { type ChainLake, newId } from "../../lib/lake/chain-lake.ts";
import { wholeOf } from "../../lib/lake/cover.ts";
import { decoderInputs, staleOutputs } from "../../lib/lake/freshness.ts";
import { readBlocks, type Selections } from "../../lib/lake/read.ts";
import type { Piece } from "../../lib/lake/records.ts";
import { seal } from "../../lib/lake/seal.ts";
import { layoutOf, Spool } from "../../lib/lake/tsv.ts";
import type { Dataset } from "../../schemas/dataset.ts";

/** Any contract can emit junk under endless topics, so a record names only so many kinds. */
const MOST_UNDECODED_KINDS = 50;

function selectionsFor(decoders: readonly Decoder[]): Selections {
  const anyOf = (filters: (string | undefined)[]): string => filters.filter(Boolean).join(" OR ");
  const [logs, traces] = [
    anyOf(decoders.map(({ logFilter }) => logFilter)),
    anyOf(decoders.map(({ traceFilter }) => traceFilter)),
  ];
  return {
    blocks: { columns: DECODER_COLUMNS.blocks },
    transactions: { columns: DECODER_COLUMNS.transactions },
    logs: logs ? { columns: DECODER_COLUMNS.logs, where: logs } : undefined,
    traces: traces ? { columns: DECODER_COLUMNS.traces, where: traces } : undefined,
  };
}

/** Makes a piece's stale decoded files, in one pass over its raw rows. */
export async function decodePiece(
  lake: ChainLake,
  catalog: Catalog,
  piece: Piece,
  builds: (table: string) => boolean,
): Promise<Piece> {
  const stale = new Set(staleOutputs(piece, catalog));
  const decoders = catalog.decoders.filter(({ id, outputs }) =>
    outputs.some(({ dataset: { name } }) => builds(name) && (stale.has(name) || stale.has(id))),
  );
  if (decoders.length === 0) return piece;

  const targets = new Map<Dataset, { spool: Spool; inputs: string }>();
  const undecoded = { ...piece.undecoded };
  const passes = decoders.map((decoder) => {
    for (const { dataset, version } of decoder.outputs) {
      if (!stale.has(dataset.name) || !builds(dataset.name)) continue;
      const spool = new Spool(lake.workshop.scratch.path("tsv"));
      targets.set(dataset, { spool, inputs: decoderInputs(decoder, version, piece) });
    }
    const counts: Record<string, number> = {};
    let kinds = 0;
    undecoded[decoder.id] = { inputs: decoderInputs(decoder, decoder.version, piece), counts };
    const output: Output = {
      row(dataset, row) {
        targets.get(dataset)?.spool.add(dataset, row);
      },
      undecoded({ address, topic0 }) {
        const own = `${address}/${topic0 ?? "none"}`;
        const kind = own in counts || ++kinds <= MOST_UNDECODED_KINDS ? own : "others/others";
        counts[kind] = (counts[kind] ?? 0) + 1;
      },
    };
    return { decoder, output };
  });

  try {
    for await (const block of readBlocks(lake, wholeOf(piece), selectionsFor(decoders))) {
      for (const { decoder, output } of passes) decoder.decode(block, output);
    }
  } catch (error) {
    for (const { spool } of targets.values()) rmSync(spool.close().path, { force: true });
    throw error;
  }
  const sealing = [...targets].map(
    async ([dataset, { spool, inputs }]) =>
      [dataset.name, { ...(await seal(lake.workshop, layoutOf(dataset), spool.close())), inputs }] as const,
  );
  return {
    ...piece,
    id: newId(),
    undecoded,
    files: { ...piece.files, ...Object.fromEntries(await Promise.all(sealing)) },
  };
}
