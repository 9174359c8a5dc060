import type { Builder } from "../../lib/lake/settle.ts";
import { curateDay } from "./curate.ts";
import { decodePiece } from "./decode.ts";

/** Makes decoded and curated files from the lake alone: of all tables, or only of `tables`. */
export function createBuilder(tables?: ReadonlySet<string>): Builder {
  const builds = (table: string): boolean => tables?.has(table) ?? true;
  return {
    builds,
    decode: (lake, catalog, piece) => decodePiece(lake, catalog, piece, builds),
    curate: (lake, catalog, day, retries = false) => curateDay(lake, catalog, day, builds, retries),
  };
}
