/** Tables that come from a lake's records, not from its files. */

/** One row per configured address. */
export const CONTRACTS_TABLE = "dim_contract_metadata";
/** One row per configured name and address: a pool may have a name of its own and also be a factory's child. */
export const NAMES_TABLE = "dim_contract_names";
export const MANIFEST_TABLE = "warehouse_manifest";
/** When each table's dates, open ones too, were last written. */
export const LOADS_TABLE = "warehouse_loads";
/** For each date, how far back its transfers reach with no gap. */
export const HISTORY_TABLE = "warehouse_history";
/** For each configured name and address, what is known of its start, and from where the lake has its logs. */
export const STARTS_TABLE = "warehouse_starts";

export const isContractsTable = (name: string): boolean => name === CONTRACTS_TABLE || name === NAMES_TABLE;

const CONTRACTS = {
  chain_id: "BIGINT",
  contract: "VARCHAR",
  name: "VARCHAR",
  symbol: "VARCHAR",
  decimals: "INTEGER",
  is_wrapper: "BOOLEAN",
  from_block: "BIGINT",
};

/** Their columns and types. */
export const RECORDED_TABLES: Record<string, Record<string, string>> = {
  [CONTRACTS_TABLE]: CONTRACTS,
  [NAMES_TABLE]: CONTRACTS,
  [MANIFEST_TABLE]: {
    dataset: "VARCHAR",
    chain_id: "BIGINT",
    dt: "DATE",
    from_block: "BIGINT",
    to_block: "BIGINT",
    row_count: "BIGINT",
    checksum: "VARCHAR",
    decoder_version: "VARCHAR",
    status: "VARCHAR",
    attempts: "INTEGER",
    built_at: "TIMESTAMP",
    previous_checksum: "VARCHAR",
    checks: "VARCHAR",
    error: "VARCHAR",
  },
  [LOADS_TABLE]: { dataset: "VARCHAR", chain_id: "BIGINT", dt: "DATE", inserted_at: "TIMESTAMP" },
  [HISTORY_TABLE]: {
    chain_id: "BIGINT",
    dt: "DATE",
    to_block: "BIGINT",
    unbroken_from: "BIGINT",
    is_scoped: "BOOLEAN",
  },
  [STARTS_TABLE]: {
    chain_id: "BIGINT",
    name: "VARCHAR",
    contract: "VARCHAR",
    from_block: "BIGINT",
    start_block: "BIGINT",
    kept_from: "BIGINT",
  },
};
