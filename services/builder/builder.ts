import { DECODER_COLUMNS } from "../../lib/decoders/decoder.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Child } from "../../lib/lake/contracts.ts";
import { wholeOf } from "../../lib/lake/cover.ts";
import { readBlocks } from "../../lib/lake/read.ts";
import type { Piece } from "../../lib/lake/records.ts";
import type { Builder } from "../../lib/lake/settle.ts";
import { subtract } from "../../lib/spans.ts";
import { literals } from "../../lib/sql.ts";
import { curateDay } from "./curate.ts";
import { decodePiece } from "./decode.ts";

/** In a scoped lake the writers have found the children already, since they decide what is stored. */
async function discover(lake: ChainLake, pieces: readonly Piece[]): Promise<void> {
  const { contracts, settings } = lake.catalog;
  for (const piece of settings.scope === "all" ? pieces : []) {
    const unscanned = contracts.factories.filter(
      ({ key }) => subtract(piece, lake.children[key]?.scanned ?? []).length > 0,
    );
    if (unscanned.length === 0 || piece.holds) continue;
    const where = `address IN (${literals(unscanned.flatMap(({ addresses }) => addresses))})`;
    const selections = { blocks: { columns: DECODER_COLUMNS.blocks }, logs: { columns: DECODER_COLUMNS.logs, where } };
    const found: Child[] = [];
    for await (const { logs } of readBlocks(lake, wholeOf(piece), selections))
      found.push(...contracts.childrenIn(logs));
    await lake.addChildren(found, {
      factories: unscanned.map(({ key }) => key),
      span: { from: piece.from, to: piece.to },
    });
  }
}

interface BuilderOptions {
  /** Limits it to these. */
  tables?: ReadonlySet<string>;
  /** Whether it tries failed partitions again. */
  retries?: boolean;
}

/** Makes decoded and curated files from the lake alone. */
export function createBuilder({ tables, retries = false }: BuilderOptions = {}): Builder {
  const builds = (table: string): boolean => tables?.has(table) ?? true;
  return {
    builds,
    retries,
    discover,
    decode: (lake, catalog, piece) => decodePiece(lake, catalog, piece, builds),
    curate: (lake, catalog, day) => curateDay(lake, catalog, day, builds, retries),
  };
}
