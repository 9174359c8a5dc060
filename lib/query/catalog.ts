import type { ChainLake } from "../lake/chain-lake.ts";
import type { DataFile } from "../lake/records.ts";
import { identifier } from "../sql.ts";
import type { Warehouse } from "./warehouse.ts";

export const CATALOG_HEADER =
  "-- The published dates of a varve lake, as of now. Run varve catalog again to take in later ones.";

const urlOf = (lake: ChainLake, file: DataFile): string => `${lake.storage.location}/${file.key}`;

async function tableRelation(warehouse: Warehouse, table: string): Promise<string> {
  const sources = warehouse.sourcesOf(table);
  const urls = sources.map(({ lake, file }) => urlOf(lake, file));
  return warehouse.caseless(table, await warehouse.tableRelation(table, sources, urls));
}

/** SQL that gives DuckDB, or dbt on it, the tables and views of `varve query`. */
export async function duckDbCatalog(warehouse: Warehouse): Promise<string> {
  const statements = [CATALOG_HEADER];
  for (const name of warehouse.names) {
    const relation = await (warehouse.tables.has(name)
      ? tableRelation(warehouse, name)
      : warehouse.relation(name, urlOf));
    statements.push(`CREATE OR REPLACE VIEW ${identifier(name)} AS ${relation.trim()};`);
  }
  return `${statements.join("\n")}\n`;
}
