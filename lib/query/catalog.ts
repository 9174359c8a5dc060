import type { ChainLake } from "../lake/chain-lake.ts";
import type { DataFile } from "../lake/records.ts";
import { identifier } from "../sql.ts";
import type { Source } from "./sources.ts";
import type { Warehouse } from "./warehouse.ts";

export const urlOf = (lake: ChainLake, file: DataFile): string => `${lake.storage.location}/${file.key}`;

/** The files of dates whose record is done, so that another engine sees neither half an upload nor a slice that will go. */
export function doneSources(warehouse: Warehouse, table: string): Source[] {
  const done = new Set(
    warehouse.chains.flatMap(({ chainId, plan }) =>
      plan.dates.flatMap(({ dt, statuses }) => (statuses[table]?.status === "done" ? `${chainId}/${dt}` : [])),
    ),
  );
  return warehouse.sourcesOf(table).filter(({ lake, dt }) => done.has(`${lake.chainId}/${dt}`));
}

/** SQL that gives DuckDB, or dbt on it, the tables and views of `varve query`. */
export async function duckDbCatalog(warehouse: Warehouse): Promise<string> {
  const statements = [
    "-- The published dates of a varve lake, as of now. Run varve catalog again to take in later ones.",
  ];
  for (const name of warehouse.names) {
    let relation: string;
    if (warehouse.tables.has(name)) {
      const sources = doneSources(warehouse, name);
      relation = warehouse.caseless(
        name,
        await warehouse.tableRelation(
          name,
          sources,
          sources.map(({ lake, file }) => urlOf(lake, file)),
        ),
      );
    } else relation = await warehouse.relation(name, urlOf);
    statements.push(`CREATE OR REPLACE VIEW ${identifier(name)} AS ${relation.trim().replace(/\n\s*\n/g, "\n")};`);
  }
  return `${statements.join("\n")}\n`;
}
