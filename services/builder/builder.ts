import { DECODER_COLUMNS } from "../../lib/decoders/decoder.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { type Child, MOST_AT_ONCE } from "../../lib/lake/children.ts";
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
    const unscanned = contracts.factories.filter(({ key }) => subtract(piece, lake.children.scanned(key)).length > 0);
    if (unscanned.length === 0 || piece.holds) continue;
    const where = `address IN (${literals(unscanned.flatMap(({ addresses }) => addresses))})`;
    const selections = { blocks: { columns: DECODER_COLUMNS.blocks }, logs: { columns: DECODER_COLUMNS.logs, where } };
    const found: Child[] = [];
    for await (const { logs } of readBlocks(lake, wholeOf(piece), selections)) {
      for (const child of contracts.childrenIn(logs)) found.push(child);
      if (found.length >= MOST_AT_ONCE) await lake.addChildren(found.splice(0));
    }
    await lake.addChildren(found, {
      factories: unscanned.map(({ key }) => key),
      span: { from: piece.from, to: piece.to },
    });
  }
}

/** Makes decoded and curated files from the lake alone: of all tables, or only of `tables`. */
export function createBuilder(tables?: ReadonlySet<string>): Builder {
  const builds = (table: string): boolean => tables?.has(table) ?? true;
  return {
    builds,
    discover,
    decode: (lake, catalog, piece) => decodePiece(lake, catalog, piece, builds),
    curate: (lake, catalog, day, retries = false) => curateDay(lake, catalog, day, builds, retries),
  };
}
