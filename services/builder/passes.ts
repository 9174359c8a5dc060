import { rmSync } from "node:fs";
import pMap from "p-map";
import type { Decoder, Log, Output } from "../../lib/decoders/decoder.ts";
import { decoderInputs } from "../../lib/lake/freshness.ts";
import { layoutOf } from "../../lib/lake/layout.ts";
import type { Piece } from "../../lib/lake/records.ts";
import { seal } from "../../lib/lake/seal.ts";
import { Spool } from "../../lib/lake/tsv.ts";
import type { Workshop } from "../../lib/lake/workshop.ts";
import type { Dataset } from "../../schemas/dataset.ts";

/** Any contract can emit junk under endless topics, so a record names only so many kinds. */
const MOST_UNDECODED_KINDS = 50;
/** For all tables together, of which thousands may have rows. */
const MOST_BUFFERED_BYTES = 16 * 2 ** 20;

interface Pass {
  /** By table that has rows; null for one that is not being built. */
  spools: Map<Dataset, Spool | null>;
  counts: Record<string, number>;
}

/** Gathers what decoders make of one piece. */
export class Passes {
  readonly #workshop: Workshop;
  readonly #wants: (table: string) => boolean;
  readonly #passes = new Map<Decoder, Pass>();
  #buffered = 0;

  constructor(workshop: Workshop, wants: (table: string) => boolean) {
    this.#workshop = workshop;
    this.#wants = wants;
  }

  *#spools(): Generator<Spool> {
    for (const { spools } of this.#passes.values()) for (const spool of spools.values()) if (spool) yield spool;
  }

  #newSpool = (): Spool => new Spool(this.#workshop.scratch.path("tsv"));

  open(decoder: Decoder): Output {
    const { spools, counts }: Pass = { spools: new Map(), counts: {} };
    let kinds = 0;
    this.#passes.set(decoder, { spools, counts });
    return {
      row: (dataset, row) => {
        if (!spools.has(dataset)) spools.set(dataset, this.#wants(dataset.name) ? this.#newSpool() : null);
        this.#buffered += spools.get(dataset)?.add(dataset, row) ?? 0;
        if (this.#buffered < MOST_BUFFERED_BYTES) return;
        for (const spool of this.#spools()) spool.release();
        this.#buffered = 0;
      },
      undecoded({ address, topic0 }: Log) {
        const own = `${address}/${topic0 ?? "none"}`;
        const kind = own in counts || ++kinds <= MOST_UNDECODED_KINDS ? own : "others/others";
        counts[kind] = (counts[kind] ?? 0) + 1;
      },
    };
  }

  abandon(): void {
    for (const spool of this.#spools()) rmSync(spool.close().path, { force: true });
  }

  /** The piece with the new files. A contract's table that got no row is only noted. */
  async sealInto(piece: Piece): Promise<Piece> {
    const [files, decoded] = [{ ...piece.files }, { ...piece.decoded }];
    const targets: { dataset: Dataset; spool: Spool; inputs: string }[] = [];
    for (const [decoder, { spools, counts }] of this.#passes) {
      const empty: string[] = [];
      for (const { dataset, version } of decoder.outputs) {
        const inputs = decoderInputs(decoder, version, piece);
        const isEmpty = decoder.contract !== undefined && !spools.has(dataset);
        if (isEmpty) empty.push(inputs);
        if (!this.#wants(dataset.name)) continue;
        if (isEmpty) delete files[dataset.name];
        else targets.push({ dataset, spool: spools.get(dataset) ?? this.#newSpool(), inputs });
      }
      const inputs = decoderInputs(decoder, decoder.version, piece);
      decoded[decoder.id] = { inputs, counts, ...(empty.length > 0 && { empty }) };
    }
    const sealed = await pMap(
      targets,
      async ({ dataset, spool, inputs }) => ({
        ...(await seal(this.#workshop, layoutOf(dataset), spool.close())),
        inputs,
      }),
      { concurrency: 8 },
    );
    for (const [at, { dataset }] of targets.entries()) files[dataset.name] = sealed[at]!;
    return { ...piece, files, decoded };
  }
}
