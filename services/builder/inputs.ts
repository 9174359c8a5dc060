import { builtInModels, type Catalog } from "../../lib/catalog/catalog.ts";
import { contractRows } from "../../lib/catalog/contract-rows.ts";
import { plainRelation } from "../../lib/catalog/relations.ts";
import type { Schemas } from "../../lib/catalog/schemas.ts";
import { rowsOfDate } from "../../lib/catalog/seed-dates.ts";
import { isContractsTable, RECORDED_TABLES } from "../../lib/catalog/tables.ts";
import { valuesRelation } from "../../lib/catalog/values.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { countAddresses } from "../../lib/lake/contracts.ts";
import { filledFiles, rowsIn } from "../../lib/lake/partitions.ts";
import type { Day, Model } from "../../lib/lake/records.ts";
import { rawLogs } from "../../schemas/raw.ts";

/** Up to this many, listing every configured address costs less than asking which of them logged. */
const FEW_ADDRESSES = 200;

/** One published date whose models are being built. */
export interface Job {
  lake: ChainLake;
  catalog: Catalog;
  schemas: Schemas;
  day: Day;
}

export interface Input {
  sql: string;
  rows: number;
}

async function tableInput({ lake, schemas, day }: Job, name: string): Promise<Input> {
  const partition = day.partitions[name];
  const paths = await Promise.all(filledFiles(partition).map((file) => lake.checkedPath(file)));
  const sql = plainRelation(await schemas.of(name), paths, { chainId: lake.chainId, dt: day.dt });
  return { sql, rows: partition ? rowsIn(partition) : 0 };
}

async function contractsInput(job: Job, model: Model, name: string, newPath: () => string): Promise<Input> {
  const { lake, catalog, day } = job;
  const through = day.span!.to;
  const count = catalog.contracts.all.reduce((sum, each) => sum + countAddresses(each, catalog.children, through), 0);
  let among: string[] | undefined;
  // A built-in model joins the names to the date's logs, so it has no use for a million quiet children.
  if (count > FEW_ADDRESSES && builtInModels().includes(model)) {
    const { sql } = await tableInput(job, rawLogs.name);
    const logged = await lake.workshop.engine.rows<{ address: string }>(`SELECT DISTINCT address FROM (${sql})`);
    among = logged.map(({ address }) => address);
  }
  const rows = contractRows(name, lake.chainId, catalog, { through, among });
  const sql = `${valuesRelation(RECORDED_TABLES[name]!, rows, newPath)}${among ? "" : " ORDER BY contract, name"}`;
  return { sql, rows: among?.length ?? count };
}

/** What a model sees under one of its inputs' names. The caller removes the files that `newPath` has named. */
export async function inputOf(job: Job, model: Model, name: string, newPath: () => string): Promise<Input> {
  if (isContractsTable(name)) return contractsInput(job, model, name, newPath);
  const seed = job.catalog.settings.seeds.find((candidate) => candidate.name === name);
  if (!seed) return tableInput(job, name);
  const sql = plainRelation(await job.schemas.of(name), [await job.lake.checkedPath(seed.file)]);
  const column = seed.byDate?.[model.byDate?.[name] ?? ""]?.column;
  return column ? { sql: rowsOfDate(sql, column, job.day.dt), rows: 0 } : { sql, rows: seed.file.rows };
}
