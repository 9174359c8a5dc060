import { DECODER_COLUMNS } from "../decoders/decoder.ts";
import { literals } from "../sql.ts";
import type { ChainLake } from "./chain-lake.ts";
import { type Child, MOST_AT_ONCE } from "./children.ts";
import type { KnownFactory } from "./contracts.ts";
import { wholeOf } from "./cover.ts";
import { piecesOf } from "./plan.ts";
import { readBlocks, rereading } from "./read.ts";
import type { Piece } from "./records.ts";
import { canScan } from "./scanning.ts";

async function scan(lake: ChainLake, piece: Piece, factories: readonly KnownFactory[]): Promise<void> {
  const { contracts } = lake.catalog;
  const where = `topic0 IN (${literals(factories.flatMap(({ births }) => births.map(({ event }) => event.topic0!)))})`;
  const selections = { blocks: { columns: DECODER_COLUMNS.blocks }, logs: { columns: DECODER_COLUMNS.logs, where } };
  const keys = factories.map(({ key }) => key);
  const found: Child[] = [];
  // The writer of a scoped piece has found its children already, since they decide what is stored.
  for await (const { logs } of piece.holds ? [] : readBlocks(lake, wholeOf(piece), selections)) {
    for (const child of contracts.childrenIn(logs)) if (keys.includes(child.factory)) found.push(child);
    if (found.length >= MOST_AT_ONCE) await lake.addChildren(found.splice(0));
  }
  await lake.addChildren(found, { factories: keys, span: { from: piece.from, to: piece.to } });
}

/** Records the factories' children that these pieces create, and that their blocks have been looked through. */
export async function discover(lake: ChainLake, pieces: Iterable<Piece>): Promise<void> {
  const { catalog } = lake;
  for (const piece of catalog.contracts.factories.length > 0 ? pieces : []) {
    const due = (): KnownFactory[] => catalog.contracts.factories.filter((factory) => canScan(catalog, factory, piece));
    for (let factories = due(); factories.length > 0; factories = due()) await scan(lake, piece, factories);
  }
}

/** The same for all that the lake holds. */
export const discoverStored = (lake: ChainLake): Promise<void> =>
  rereading(lake, () => discover(lake, lake.plan.filled.flatMap(piecesOf)));
