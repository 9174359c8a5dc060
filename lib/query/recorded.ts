import { decodedTransfers } from "../../schemas/decoded.ts";
import { contractRows } from "../catalog/contract-rows.ts";
import type { Schema } from "../catalog/relations.ts";
import {
  HISTORY_TABLE,
  isContractsTable,
  LOADS_TABLE,
  MANIFEST_TABLE,
  RECORDED_TABLES,
  STARTS_TABLE,
} from "../catalog/tables.ts";
import type { Values } from "../catalog/values.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { historyRows, startRows } from "../lake/history.ts";
import type { DatePlan } from "../lake/plan.ts";
import type { Day } from "../lake/records.ts";
import { contractTables, everyRow, manifestRows, TABLES_SCHEMA, unlistedRow } from "../manifest/rows.ts";
import { insertedAt, isPlaced } from "./sources.ts";

export interface RecordedOptions {
  /** Writes rows as a table, in the engine's dialect. */
  values(schema: Schema, rows: Values): string;
  /** Limits the rows of the tables that describe datasets. */
  datasets?: readonly string[];
  /** For another engine, which sees only published dates. */
  isForOthers?: boolean;
}

type RowsOfDate = (lake: ChainLake, date: DatePlan) => Values;

function* acrossChains(chains: readonly ChainLake[], rowsOf: (lake: ChainLake) => Values): Values {
  for (const lake of chains) yield* rowsOf(lake);
}

function* acrossDates(chains: readonly ChainLake[], rowsOf: RowsOfDate): Values {
  for (const lake of chains) for (const date of lake.plan.dates) yield* rowsOf(lake, date);
}

/** A table with a row for each dataset and date. */
function byDataset(
  chains: readonly ChainLake[],
  options: RecordedOptions,
  schema: Schema,
  listed: RowsOfDate,
  unlisted: RowsOfDate,
): string {
  const { values, datasets } = options;
  const rows = values(schema, acrossDates(chains, listed));
  const tables = datasets ? [] : chains.flatMap(contractTables);
  if (tables.length === 0) return rows;
  return `WITH listed AS (${rows}), unlisted AS (${values(schema, acrossDates(chains, unlisted))}),
    contract_tables AS (${values(TABLES_SCHEMA, tables)}) ${everyRow(Object.keys(schema))}`;
}

function loads(chains: readonly ChainLake[], options: RecordedOptions): string {
  const { datasets, isForOthers } = options;
  function rowOf(lake: ChainLake, date: DatePlan, dataset?: string): Record<string, unknown> {
    const isLeftOut = isForOthers && !isPlaced(date.day, dataset ?? "");
    return {
      dataset,
      chain_id: lake.chainId,
      dt: date.dt,
      inserted_at: isLeftOut ? null : insertedAt(lake, date, dataset),
    };
  }
  function listed(lake: ChainLake, date: DatePlan): Values {
    const { day, statuses } = date;
    const ofSlices = (): string[] => [...day.slices.flatMap(({ files }) => Object.keys(files)), ...statuses.undecoded];
    const names = datasets ?? (day.span ? statuses.listed.keys() : ofSlices());
    return [...new Set(names)].filter((name) => lake.catalog.table(name)).map((name) => rowOf(lake, date, name));
  }
  const all = byDataset(chains, options, RECORDED_TABLES[LOADS_TABLE]!, listed, (lake, date) => [rowOf(lake, date)]);
  return `SELECT * FROM (${all}) WHERE inserted_at IS NOT NULL`;
}

/** The SQL for a table that comes from the lake's records, if `name` is one. */
export function recordedRelation(
  chains: readonly ChainLake[],
  name: string,
  options: RecordedOptions,
): string | undefined {
  if (isContractsTable(name))
    return options.values(
      RECORDED_TABLES[name]!,
      acrossChains(chains, ({ chainId, catalog }) => contractRows(name, chainId, catalog)),
    );
  if (name === STARTS_TABLE) return options.values(RECORDED_TABLES[name]!, acrossChains(chains, startRows));
  if (name === HISTORY_TABLE) {
    const isSeen = (day: Day): boolean => !options.isForOthers || isPlaced(day, decodedTransfers.name);
    return options.values(
      RECORDED_TABLES[name]!,
      acrossChains(chains, (lake) => historyRows(lake, isSeen)),
    );
  }
  if (name === LOADS_TABLE) return loads(chains, options);
  if (name !== MANIFEST_TABLE) return undefined;
  return byDataset(
    chains,
    options,
    RECORDED_TABLES[name]!,
    (lake, date) => manifestRows(lake, date, options.datasets),
    unlistedRow,
  );
}
