import { rmSync } from "node:fs";
import type { Catalog } from "../../lib/catalog/catalog.ts";
import { forComputing, layoutOfSchema, over, PATH_COLUMNS, plainRelation } from "../../lib/catalog/relations.ts";
import { sqlError } from "../../lib/catalog/schemas.ts";
import { messageOf, UsageError, VarveError } from "../../lib/errors.ts";
import { type ChainLake, discard } from "../../lib/lake/chain-lake.ts";
import { partsOf } from "../../lib/lake/cover.ts";
import type { Engine } from "../../lib/lake/engine.ts";
import { partName } from "../../lib/lake/grid.ts";
import { modelInputs } from "../../lib/lake/model-inputs.ts";
import { rebuilt } from "../../lib/lake/partitions.ts";
import type { DataFile, Day, Model, Partition } from "../../lib/lake/records.ts";
import { seal } from "../../lib/lake/seal.ts";
import { Statuses } from "../../lib/lake/statuses.ts";
import { log } from "../../lib/log.ts";
import { identifier } from "../../lib/sql.ts";
import { audit } from "./audit.ts";
import { inputOf, type Job } from "./inputs.ts";
import { recall, remember } from "./quiet-dates.ts";

type Failure = Omit<NonNullable<Partition["failure"]>, "inputs">;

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

async function runModel(
  job: Job,
  model: Model,
  inputs: Record<string, string>,
  engine: Engine,
): Promise<DataFile | Failure> {
  const { lake, catalog, schemas, day } = job;
  const schema = await schemas.stored(model.name);
  const selected = await schemas.selectedBy(model);
  const columns = Object.entries(schema).map(([name, type]) => `${identifier(name)}::${type}`);
  const order = model.key
    .filter((name) => !Object.hasOwn(PATH_COLUMNS, name))
    // A collation of the model's would leave equal keys apart, and the order of its ties to chance.
    .map((name) => (selected[name] === "VARCHAR" ? `${identifier(name)} COLLATE "binary"` : identifier(name)))
    .join(", ");
  const select = `SELECT ${columns.join(", ")} FROM (${over(inputs, (await schemas.exact(model)).sql)}) WHERE ${await placeGuard(job, model)}${order && ` ORDER BY ${order}`}`;
  const layout = layoutOfSchema(model.name, schema, catalog.tables.get(model.name)!.layout);
  const file = await seal(lake.workshop, layout, await lake.workshop.spool(select, { engine, hasText: true }));
  const own = plainRelation(forComputing(schema), file.key ? [file.key] : [], { chainId: lake.chainId, dt: day.dt });
  const reason = await audit(engine, schemas, model, { ...inputs, [model.name]: own }, file.rows).catch((error) => {
    discard([file]);
    throw error;
  });
  if (reason) discard([file]);
  return reason ? { reason } : file;
}

function failureOf({ lake }: Job, model: Model, error: unknown): Failure {
  const message = messageOf(error);
  if (error instanceof UsageError) return { reason: message };
  if (error instanceof VarveError) return { reason: `${model.source}: ${message}` };
  if (message.startsWith("Out of Memory")) {
    const advice = /max_temp_directory_size/.test(message)
      ? `and the disk under ${lake.storage.scratchRoot} has no room for the rest. Free some, or allow more with --model-memory.`
      : "even with all that can spill to disk spilled. Allow more with --model-memory.";
    return { reason: `${model.source} needs more than its ${lake.workshop.models.memoryMb} MB of memory, ${advice}` };
  }
  const isOwnFault = /^[\w ]+ Error: /.test(message) && !/^(IO|INTERNAL|FATAL) Error/.test(message);
  if (isOwnFault) return { reason: sqlError(model, error).message };
  return { reason: `${model.source} met a fault of the machine: ${message.split("\n")[0]}`, mayPass: true };
}

/** A model's file for one date, or why it has none. Only an input that cannot be had is an error. */
async function buildModel(job: Job, model: Model): Promise<DataFile | Failure> {
  const { scratch, models } = job.lake.workshop;
  const paths: string[] = [];
  const newPath = (): string => paths[paths.push(scratch.path("json")) - 1]!;
  try {
    const inputs = await Promise.all(model.inputs.map((name) => inputOf(job, model, name, newPath)));
    const relations = Object.fromEntries(model.inputs.map((name, at) => [name, inputs[at]!.sql]));
    const rows = inputs.reduce((sum, input) => sum + input.rows, 0);
    return await models
      .run(rows, (engine) => runModel(job, model, relations, engine))
      .catch((error) => failureOf(job, model, error));
  } finally {
    for (const path of paths) rmSync(path, { force: true });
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
  const day = { ...published, placing: [], partitions: { ...published.partitions } };
  const job = { lake, catalog, day, schemas: lake.schemasOf(catalog) };
  const statuses = new Statuses(day, catalog, partsOf(day, catalog.settings.batches));
  const building = new Map<string, Promise<void>>();

  async function build(model: Model, version: string): Promise<void> {
    const { name } = model;
    await Promise.all(model.inputs.map((input) => building.get(input)));
    if (!statuses.shouldCurate(name, retries)) return;
    const old = day.partitions[name];
    const inputs = modelInputs(model, day, catalog);
    const outcome = day.parts.length > 0 ? (recall(job, model, inputs) ?? (await buildModel(job, model))) : undefined;
    if (outcome && "reason" in outcome) {
      log.warn({ dataset: name, dt: day.dt }, `${name} failed for ${day.dt}: ${outcome.reason}`);
      day.partitions[name] = {
        files: {},
        version,
        ...old,
        attempts: (old?.attempts ?? 0) + 1,
        failure: { inputs, ...outcome },
      };
    } else {
      if (outcome) await remember(job, model, inputs, outcome);
      const files = outcome ? { [partName(catalog.settings.batches, day.span!.from)]: outcome } : {};
      day.partitions[name] = rebuilt(old, version, files, { inputs });
    }
  }

  for (const name of catalog.fixed) {
    const { model, version } = catalog.tables.get(name)!;
    if (model && builds(name)) building.set(name, build(model, version));
  }
  await Promise.allSettled(building.values());
  await Promise.all(building.values());
  return day.partitions;
}
