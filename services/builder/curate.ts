import type { Catalog } from "../../lib/catalog/catalog.ts";
import {
  CONTRACTS_SCHEMA,
  contractRows,
  layoutOfSchema,
  over,
  PATH_COLUMNS,
  plainRelation,
  valuesRelation,
} from "../../lib/catalog/relations.ts";
import { Schemas, sqlError } from "../../lib/catalog/schemas.ts";
import { isContractsTable } from "../../lib/catalog/tables.ts";
import { messageOf, UsageError, VarveError } from "../../lib/errors.ts";
import { type ChainLake, discard } from "../../lib/lake/chain-lake.ts";
import { modelInputs, statusesOf } from "../../lib/lake/freshness.ts";
import { partName } from "../../lib/lake/grid.ts";
import { rebuilt } from "../../lib/lake/partitions.ts";
import type { DataFile, Day, Model, Partition } from "../../lib/lake/records.ts";
import { seal } from "../../lib/lake/seal.ts";
import { log } from "../../lib/log.ts";
import { embeddable, identifier, literal, wordsIn } from "../../lib/sql.ts";

const ROWS_NAMED = 3;
/** What is wrong with the machine and not with the model, so that it must not be recorded against the model. */
const MACHINE_FAULT = /^(IO|INTERNAL|FATAL) Error/;

const schemasByCatalog = new WeakMap<Catalog, Schemas>();

interface Job {
  lake: ChainLake;
  catalog: Catalog;
  schemas: Schemas;
  day: Day;
}

async function inputRelation({ lake, catalog, schemas, day }: Job, name: string): Promise<string> {
  if (isContractsTable(name))
    return valuesRelation(CONTRACTS_SCHEMA, contractRows(name, lake.chainId, catalog.contracts, day.span!.to));
  const seed = catalog.settings.seeds.find((candidate) => candidate.name === name);
  const files = seed ? [seed.file] : Object.values(day.partitions[name]?.files ?? {}).filter(({ rows }) => rows > 0);
  const paths = await Promise.all(files.map((file) => lake.checkedPath(file)));
  return plainRelation(await schemas.of(name), paths, seed ? undefined : { chainId: lake.chainId, dt: day.dt });
}

/** The first audit that finds rows, with some of them. A unique key is always audited. */
async function audit(
  { lake }: Job,
  model: Model,
  inputs: Record<string, string>,
  rowCount: number,
): Promise<string | undefined> {
  const key = model.key.map(identifier).join(", ");
  const duplicates = `SELECT ${key}, count(*) AS copies FROM ${identifier(model.name)} GROUP BY ALL HAVING copies > 1`;
  const selects = Object.entries({ ...(rowCount > 1 && { unique_key: duplicates }), ...model.audits }).map(
    ([name, sql]) =>
      `(SELECT ${literal(name)} AS audit, to_json(offender)::VARCHAR AS row FROM (${embeddable(sql)}\n) AS offender LIMIT ${ROWS_NAMED})`,
  );
  if (selects.length === 0) return undefined;
  const named = wordsIn(selects.join());
  const used = Object.fromEntries(Object.entries(inputs).filter(([name]) => name === model.name || named.has(name)));
  const found = await lake.workshop.modelEngine.rows<{ audit: string; row: string }>(
    over(used, selects.join(" UNION ALL ")),
  );
  const rows = found.filter(({ audit }) => audit === found[0]!.audit).map(({ row }) => row.slice(0, 300));
  return found[0] && `${model.source}: audit ${found[0].audit} fails on ${rows.join(", ")}`;
}

/** A file's date and chain come from its path, so a row that says otherwise would silently be moved. */
async function placeGuard({ lake, schemas, day }: Job, model: Model): Promise<string> {
  const selected = Object.keys(await schemas.selectedBy(model)).map((name) => name.toLowerCase());
  const guards = Object.entries({ dt: day.dt, chain_id: String(lake.chainId) })
    .filter(([column]) => selected.includes(column))
    .map(([column, value]) => {
      const cause = `concat('a row has ${column} ', ${column}, ', but the table is being built for ${value}. Rename the column, or make this a view.')`;
      return `if(${column}::${PATH_COLUMNS[column]} = '${value}', true, error(${cause}))`;
    });
  return guards.join(" AND ") || "true";
}

/** A model's file for one date, or why it has none. */
async function buildModel(job: Job, model: Model): Promise<DataFile | string> {
  const { lake, schemas, day } = job;
  const inputs = Object.fromEntries(
    await Promise.all(model.inputs.map(async (name) => [name, await inputRelation(job, name)])),
  );
  let file: DataFile | undefined;
  try {
    const schema = await schemas.of(model.name);
    const columns = Object.entries(schema).map(([name, type]) => `${identifier(name)}::${type}`);
    const order = model.key
      .filter((name) => !Object.hasOwn(PATH_COLUMNS, name))
      .map(identifier)
      .join(", ");
    const select = `SELECT ${columns.join(", ")} FROM (${over(inputs, embeddable(model.sql))}) WHERE ${await placeGuard(job, model)}${order && ` ORDER BY ${order}`}`;
    file = await seal(lake.workshop, layoutOfSchema(model.name, schema), await lake.workshop.spool(select, true));
    inputs[model.name] = plainRelation(schema, [file.key], { chainId: lake.chainId, dt: day.dt });
    const finding = await audit(job, model, inputs, file.rows);
    if (finding) discard([file]);
    return finding ?? file;
  } catch (error) {
    discard(file ? [file] : []);
    if (error instanceof UsageError) return error.message;
    if (messageOf(error).startsWith("Out of Memory"))
      throw new VarveError(
        `${model.source} ran out of memory on ${day.dt}. Joins and sorts spill to disk, so look for a large list() or string_agg() in it.`,
      );
    if (!/^[\w ]+ Error: /.test(messageOf(error)) || MACHINE_FAULT.test(messageOf(error))) throw error;
    return sqlError(model, error).message;
  }
}

/** Builds a published date's stale models, each after its inputs. One that fails keeps its old files. */
export async function curateDay(
  lake: ChainLake,
  catalog: Catalog,
  published: Day,
  builds: (table: string) => boolean,
  retries: boolean,
): Promise<Record<string, Partition>> {
  if (!schemasByCatalog.has(catalog)) schemasByCatalog.set(catalog, new Schemas(catalog, lake.workshop.modelEngine));
  const day = { ...published, placing: [], partitions: { ...published.partitions } };
  const job = { lake, catalog, day, schemas: schemasByCatalog.get(catalog)! };
  const building = new Map<string, Promise<void>>();

  async function build(model: Model, version: string): Promise<void> {
    const { name } = model;
    await Promise.all(model.inputs.map((input) => building.get(input)));
    const { status, isBuildable } = statusesOf(day, catalog)[name]!;
    if (!isBuildable && !(retries && status === "failed")) return;
    const old = day.partitions[name];
    const inputs = modelInputs(model, day.partitions, day.span!.to, catalog);
    const outcome = day.parts.length > 0 ? await buildModel(job, model) : undefined;
    if (typeof outcome === "string") {
      log.warn({ dataset: name, dt: day.dt }, `${name} failed for ${day.dt}: ${outcome}`);
      day.partitions[name] = {
        files: {},
        version,
        ...old,
        attempts: (old?.attempts ?? 0) + 1,
        failure: { inputs, reason: outcome },
      };
    } else {
      const files = outcome ? { [partName(catalog.settings.batches, day.span!.from)]: outcome } : {};
      day.partitions[name] = rebuilt(old, version, files, inputs);
    }
  }

  for (const [name, { model, version }] of catalog.tables)
    if (model && builds(name)) building.set(name, build(model, version));
  await Promise.allSettled(building.values());
  await Promise.all(building.values());
  return day.partitions;
}
