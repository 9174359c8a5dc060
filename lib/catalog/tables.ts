/** Tables that come from a lake's records, not from its files. */

/** One row per configured address. */
export const CONTRACTS_TABLE = "dim_contract_metadata";
/** One row per configured name and address: a pool may have a name of its own and also be a factory's child. */
export const NAMES_TABLE = "dim_contract_names";
export const MANIFEST_TABLE = "warehouse_manifest";
/** When each table's dates, open ones too, were last written. */
export const LOADS_TABLE = "warehouse_loads";

export const isContractsTable = (name: string): boolean => name === CONTRACTS_TABLE || name === NAMES_TABLE;
