import type { Catalog } from "../catalog/catalog.ts";
import { overlap } from "../spans.ts";
import type { KnownFactory } from "./contracts.ts";
import type { Piece } from "./records.ts";

/** A factory whose events come from another's children can be searched only as far as those are known. */
export const knowsEmitters = ({ contracts, coverage }: Catalog, { births }: KnownFactory, through: number): boolean =>
  contracts.factories.every(
    ({ key, contract }) =>
      !births.some(({ parents }) => parents?.includes(key)) || coverage.gapsOf(contract, through).length === 0,
  );

/** Whether a piece can tell of children that nobody has looked for in it. A scoped one must have been stored for that factory. */
export function canScan(catalog: Catalog, factory: KnownFactory, piece: Piece): boolean {
  const { coverage } = catalog;
  const { holds, to } = piece;
  if (!coverage.gapsOf(factory.contract, to).some((gap) => overlap(gap, piece))) return false;
  return knowsEmitters(catalog, factory, to) && (!holds || coverage.covers(holds, factory.contract, to));
}
