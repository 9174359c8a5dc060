// What a tool left on disk.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";

export const DATASETS = ["blocks", "transactions", "logs"];

/** A query for one row that holds each dataset's count, given the relation that holds a dataset. */
export const countQuery = (relationOf) =>
  `select ${DATASETS.map((name) => `(select count(*) from ${relationOf(name)}) as ${name}`).join(", ")}`;

/** Counts `{ blocks, transactions, logs }` in the Parquet or CSV files under `folder` that `globOf(dataset)` names. */
export async function countRows(folder, globOf) {
  const relationOf = (dataset) => {
    const path = `'${join(folder, globOf(dataset)).replaceAll("'", "''")}'`;
    return globOf(dataset).endsWith(".csv")
      ? `read_csv(${path}, header = true, all_varchar = true, delim = ',', quote = '"', max_line_size = 16000000)`
      : `read_parquet(${path})`;
  };
  const instance = await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(countQuery(relationOf))).getRowObjects()[0];
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

export function bytesUnder(folder) {
  const entries = readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)));
  return entries.reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0);
}
