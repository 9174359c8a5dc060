import { tableNames } from "../abi/tables.ts";
import { UsageError } from "../errors.ts";
import { Engine } from "../lake/engine.ts";
import type { Model } from "../lake/records.ts";
import { codeOnly, embeddable, literal } from "../sql.ts";
import { builtInModels, type Catalog } from "./catalog.ts";
import { INPUTS_LINE, lineAt, modelError } from "./model.ts";
import { EXACT, over, PATH_COLUMNS } from "./relations.ts";
import { Schemas, sqlError } from "./schemas.ts";
import { CONTRACTS_TABLE, LOADS_TABLE, MANIFEST_TABLE, NAMES_TABLE } from "./tables.ts";

const UNREPEATABLE = /\b((now|today|random|uuid|uuidv[47]|gen_random_uuid)\s*\(|current_(date|time|timestamp)\b)/i;
const WIDE_CAST = /(::|\bAS\s+)(BIGNUM|U?HUGEINT|DECIMAL|NUMERIC)\b|$/i;

/** Where a column is last named in a model's SQL, which is most often where it is made. */
const lineOfColumn = ({ sql }: Model, column: string): number =>
  lineAt(sql, codeOnly(sql).toLowerCase().lastIndexOf(column.toLowerCase()));

/** Whether the bound plan turns a float into a type with more digits than a float has, as `(amount * 2)::BIGNUM` does. */
async function widensFloat(sql: string, engine: Engine): Promise<boolean> {
  const [row] = await engine.rows(`SELECT json_serialize_plan(${literal(sql)}, optimize := false) AS plan`);
  let isFound = false;
  JSON.parse(row!.plan as string, (_, node) => {
    if (node?.expression_class === "BOUND_CAST" && /^(DOUBLE|FLOAT)$/.test(node.child.return_type?.id))
      isFound ||= /HUGEINT|BIGNUM/.test(node.return_type.id) || node.return_type.type_info?.width > 18;
    return node;
  });
  return isFound;
}

function checkNames({ decoders, settings }: Catalog): Set<string> {
  const taken = new Set([
    CONTRACTS_TABLE,
    NAMES_TABLE,
    MANIFEST_TABLE,
    LOADS_TABLE,
    ...builtInModels().map(({ name }) => name),
    ...decoders.map(({ id }) => id),
  ]);
  for (const contract of settings.contracts) {
    for (const name of tableNames(contract)) {
      if (taken.has(name))
        throw new UsageError(
          `Two tables would be named ${name}. Give contract ${contract.name} another name in varve.yaml.`,
        );
      taken.add(name);
    }
  }
  for (const { name, source } of [...settings.models, ...settings.seeds.map(({ name }) => ({ name, source: name }))]) {
    if (taken.has(name) || /^(raw|decoded)_/.test(name)) {
      throw new UsageError(
        `${source}: the name ${name} is taken, as are all that start with raw_ or decoded_. Rename the file.`,
      );
    }
    taken.add(name);
  }
  return taken;
}

async function checkTable(model: Model, catalog: Catalog, schemas: Schemas, engine: Engine): Promise<void> {
  const spansDates = (input: string): boolean =>
    input === MANIFEST_TABLE ||
    input === LOADS_TABLE ||
    catalog.models.some(({ name, isView }) => name === input && isView);
  const view = model.inputs.find(spansDates);
  if (view)
    throw modelError(
      model,
      INPUTS_LINE,
      `a daily table depends on its own date alone, and ${view} spans dates. Add "-- kind: view".`,
    );
  const unrepeatable = UNREPEATABLE.exec(codeOnly(model.sql));
  if (unrepeatable) {
    throw modelError(
      model,
      lineAt(model.sql, unrepeatable.index),
      `${unrepeatable[2] ?? unrepeatable[0]} gives other rows on each build. Use dt, or make this a view.`,
    );
  }
  const schema = await schemas.of(model.name);
  if (Object.keys(schema).length === 0) throw modelError(model, 1, "the model has no column but chain_id and dt.");
  for (const [column, type] of Object.entries(schema)) {
    const isFloat = /\b(DOUBLE|FLOAT)\b/.test(type) && !column.endsWith("_f64");
    // A wide integer is stored exactly as a column of its own, but not inside a list or a struct.
    const nestsWideInteger = type !== EXACT && /\b(U?HUGEINT|BIGNUM)\b/.test(type);
    if (!isFloat && !nestsWideInteger) continue;
    const cause = `column ${column} is ${type}, which would be stored as a lossy float. Only +, - and sum keep a 256-bit amount exact`;
    const advice = `for * or // on up to 38 digits, write amount::VARCHAR::HUGEINT; or name the column ${column}_f64 if a float will do.`;
    throw modelError(model, lineOfColumn(model, column), `${cause}: ${advice}`);
  }
  const columns = Object.keys({ ...PATH_COLUMNS, ...schema }).map((name) => name.toLowerCase());
  const unknown = model.key.find((name) => !columns.includes(name));
  if (unknown)
    throw modelError(model, /keys?\s*:/i, `the key names ${unknown}, but the columns are ${columns.join(", ")}.`);
  if (await widensFloat(over(await schemas.emptyInputs(model.inputs), embeddable(model.sql)), engine)) {
    const cause = "a float is cast to a number of more than 18 digits, which would look exact and be wrong";
    const advice =
      "On an amount, * and / give a float: write amount::VARCHAR::HUGEINT first, or keep it as a column named …_f64.";
    throw modelError(model, lineAt(model.sql, codeOnly(model.sql).search(WIDE_CAST)), `${cause}. ${advice}`);
  }
  const inputs = await schemas.emptyInputs([...model.inputs, model.name]);
  for (const audit of Object.values(model.audits)) {
    await engine.rows(`DESCRIBE ${over(inputs, embeddable(audit))}`).catch((error) => {
      throw sqlError(model, error, lineAt(model.sql, model.sql.indexOf(audit.trim().split("\n")[0]!)));
    });
  }
}

/** Refuses the user's contracts and models if they could not be built, before anything is written. */
export async function checkCatalog(catalog: Catalog): Promise<void> {
  const known = checkNames(catalog);
  const own = catalog.models.filter((model) => catalog.settings.models.includes(model));
  if (own.length === 0) return;
  // With no access to files, a model that reads one behind the back of its inputs fails here.
  const engine = new Engine(1, () => ({ enable_external_access: "false" }));
  try {
    const schemas = new Schemas(catalog, engine);
    for (const model of own) {
      const unknown = model.inputs.find((input) => !known.has(input) && !catalog.table(input));
      if (unknown)
        throw modelError(
          model,
          INPUTS_LINE,
          `there is no table or model named ${unknown}, and no such CSV or Parquet file in the models folder.`,
        );
      await (model.isView ? schemas.of(model.name) : checkTable(model, catalog, schemas, engine));
    }
  } finally {
    await engine.close();
  }
}
