import { some } from "../format.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import type { DataFile } from "../lake/records.ts";
import { identifier } from "../sql.ts";
import type { Warehouse } from "./warehouse.ts";

const urlOf = (lake: ChainLake, file: DataFile): string => `${lake.storage.location}/${file.key}`;

/** A script for another engine, and what its user should know. */
export interface Script {
  statements: string[];
  notes: string[];
}

/** Says which dates are given as they were last built, or not at all. */
export function pendingNotes({ chains }: Warehouse): string[] {
  return chains.flatMap(({ chainId, plan }) => {
    const unbuilt = plan.dates.filter(
      ({ statuses: { counts } }) => counts.pending + counts.failed + counts.running > 0,
    );
    if (unbuilt.length === 0) return [];
    const tables = new Set(
      unbuilt.flatMap(({ statuses }) =>
        [...statuses.listed].flatMap(([name, status]) => (status === "done" ? [] : name)),
      ),
    );
    const dates = some(unbuilt.map(({ dt }) => dt));
    return `Chain ${chainId}: pending or failed on ${dates}: ${some([...tables])}. The last good files are given, where there are any. See varve status.`;
  });
}

async function tableRelation(warehouse: Warehouse, table: string): Promise<string> {
  const sources = warehouse.sourcesOf(table);
  const urls = sources.map(({ lake, file }) => urlOf(lake, file));
  return warehouse.caseless(table, await warehouse.tableRelation(table, sources, urls));
}

/** SQL that gives DuckDB, or dbt on it, the tables and views of `varve query`. */
export async function duckDbCatalog(warehouse: Warehouse): Promise<Script> {
  const [statements, omitted]: [string[], string[]] = [[], []];
  for (const name of warehouse.names) {
    const view = warehouse.views.get(name);
    if (view && (view.inputs.some((input) => omitted.includes(input)) || !(await warehouse.isPortable(view)))) {
      omitted.push(name);
      statements.push(`DROP VIEW IF EXISTS ${identifier(name)};`);
      continue;
    }
    const relation = await (warehouse.tables.has(name)
      ? tableRelation(warehouse, name)
      : warehouse.relation(name, urlOf));
    statements.push(`CREATE OR REPLACE VIEW ${identifier(name)} AS ${relation.trim()};`);
  }
  const notes = omitted.map(
    (name) =>
      `The view ${name} is left out: it needs varve's exact arithmetic, and would give floats here. Do that in a table.`,
  );
  return { statements, notes };
}
