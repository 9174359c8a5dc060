import { addressesOf } from "../lake/contracts.ts";
import type { Contract } from "../lake/records.ts";
import type { Catalog } from "./catalog.ts";
import { CONTRACTS_TABLE } from "./tables.ts";
import type { Values } from "./values.ts";

interface Selection {
  /** The block as of which the rows are given. */
  through?: number;
  /** Only these addresses. */
  among?: Iterable<string>;
}

/** The rows of `dim_contract_metadata` or `dim_contract_names`. */
export function* contractRows(table: string, chain_id: number, catalog: Catalog, selection: Selection = {}): Values {
  const { through = Number.MAX_SAFE_INTEGER, among } = selection;
  const { contracts, children } = catalog;
  // An address that is listed under a name is known by that name, though it is also some factory's child.
  function ownersOf(address: string): readonly Contract[] {
    const owners = contracts.ownersOf({ address, block_number: through });
    return table === CONTRACTS_TABLE ? owners.slice(0, 1) : owners;
  }
  function rowOf({ name, symbol, decimals, isWrapper = false }: Contract, contract: string, from_block: number) {
    return { chain_id, contract, name, symbol, decimals, is_wrapper: isWrapper, from_block };
  }
  for (const address of among ?? [])
    for (const owner of ownersOf(address)) yield rowOf(owner, address, contracts.since(owner, address));
  for (const owner of among ? [] : contracts.all) {
    for (const [address, since] of addressesOf(owner, children, through))
      if (ownersOf(address).includes(owner)) yield rowOf(owner, address, since);
  }
}
