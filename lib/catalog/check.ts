import { UsageError } from "../errors.ts";
import { addOperators } from "../exact/operators.ts";
import { Engine } from "../lake/engine.ts";
import type { Model } from "../lake/records.ts";
import { codeOnly, embeddable } from "../sql.ts";
import { builtInModels, type Catalog } from "./catalog.ts";
import { INPUTS_LINE, lineAt, modelError } from "./model.ts";
import { comparedContracts, MONTHLY_VIEW } from "./named-contracts.ts";
import { EXACT, over, PATH_COLUMNS } from "./relations.ts";
import { Schemas, sqlError } from "./schemas.ts";
import { isContractsTable, NAMES_TABLE, RECORDED_TABLES } from "./tables.ts";

const UNREPEATABLE = /\b((now|today|random|uuid|uuidv[47]|gen_random_uuid)\s*\(|current_(date|time|timestamp)\b)/i;

/** Where a column is last named in a model's SQL, which is most often where it is made. */
const lineOfColumn = ({ sql }: Model, column: string): number =>
  lineAt(sql, codeOnly(sql).toLowerCase().lastIndexOf(column.toLowerCase()));

function checkNames(catalog: Catalog): Set<string> {
  const { decoders, settings } = catalog;
  const taken = new Set([
    ...Object.keys(RECORDED_TABLES),
    ...builtInModels().map(({ name }) => name),
    ...decoders.map(({ id }) => id),
  ]);
  for (const contract of settings.contracts) {
    for (const name of catalog.tablesOf(contract)) {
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

/** `varve query` can look a name up as it runs, but a model must say that it depends on the names. */
function checkNamedContracts(model: Model, catalog: Catalog): void {
  const names = new Set(catalog.settings.contracts.map(({ name }) => name));
  const found = comparedContracts(model.sql).find(({ values }) => values.some((value) => names.has(value)));
  const mayHoldNames = (input: string): boolean =>
    input === MONTHLY_VIEW ||
    [...catalog.settings.models, ...catalog.settings.seeds].some(({ name }) => name === input);
  if (!found || model.inputs.some(mayHoldNames)) return;
  const advice = `Add ${NAMES_TABLE} to the inputs, and write contract IN (SELECT contract FROM ${NAMES_TABLE} WHERE name = '${found.values[0]}')`;
  throw modelError(
    model,
    lineAt(model.sql, found.start),
    `here contract is an address, so a name matches no row. ${advice}.`,
  );
}

async function checkTable(model: Model, catalog: Catalog, schemas: Schemas, engine: Engine): Promise<void> {
  const spansDates = (input: string): boolean =>
    (Object.hasOwn(RECORDED_TABLES, input) && !isContractsTable(input)) ||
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
  const schema = await schemas.stored(model.name);
  if (Object.keys(schema).length === 0) throw modelError(model, 1, "the model has no column but chain_id and dt.");
  for (const [column, type] of Object.entries(schema)) {
    const isFloat = /\b(DOUBLE|FLOAT)\b/.test(type) && !column.endsWith("_f64");
    // A wide integer is stored exactly as a column of its own, but not inside a list or a struct.
    const nestsWideInteger = type !== EXACT && /\b(U?HUGEINT|BIGNUM)\b/.test(type);
    if (!isFloat && !nestsWideInteger) continue;
    const cause = `column ${column} is ${type}, which would be stored as a lossy float. On amounts, / and avg give a float`;
    const advice = `for a whole number write // or mul_div(a, b, c); or name the column ${column}_f64 if a float will do.`;
    throw modelError(model, lineOfColumn(model, column), `${cause}: ${advice}`);
  }
  const columns = Object.keys({ ...PATH_COLUMNS, ...schema }).map((name) => name.toLowerCase());
  const unknown = model.key.find((name) => !columns.includes(name));
  if (unknown)
    throw modelError(model, /keys?\s*:/i, `the key names ${unknown}, but the columns are ${columns.join(", ")}.`);
  const { sql, widensFloatAt } = await schemas.exact(model);
  if (widensFloatAt !== undefined) {
    const cause = "a float is cast to a number of more than 18 digits, which would look exact and be wrong";
    const advice = "On an amount, / gives a float: write // or mul_div(a, b, c), or keep it as a column named …_f64.";
    throw modelError(model, lineAt(sql, widensFloatAt), `${cause}. ${advice}`);
  }
  const inputs = await schemas.emptyInputs([...model.inputs, model.name]);
  for (const audit of Object.values(model.audits)) {
    await schemas.exact(model, audit);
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
  const engine = new Engine(1, () => ({ enable_external_access: "false" }), addOperators);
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
      checkNamedContracts(model, catalog);
      await schemas.of(model.name);
      await (model.isView ? schemas.exact(model) : checkTable(model, catalog, schemas, engine));
    }
  } finally {
    await engine.close();
  }
}
