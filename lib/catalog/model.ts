import { basename } from "node:path";
import { UsageError } from "../errors.ts";
import type { Model } from "../lake/records.ts";
import { statementsIn } from "../sql.ts";

export const TABLE_NAME = /^[a-z][a-z0-9_]{0,99}$/;
export const INPUTS_LINE = /inputs?\s*:/i;
const FIELD = /^(?:(input|key|kind)s?|audit(?:\s+([\w-]+))?)\s*:\s*(.*)$/i;

/** `prices by dt`, among the inputs. */
const BY_DATE = /(\w+)\s+by\s+(\w+)/gi;

const listOf = (text: string): string[] =>
  text
    .split(/[\s,;]+/)
    .filter(Boolean)
    .map((name) => name.toLowerCase());

export const lineAt = (text: string, position: number): number =>
  text.slice(0, Math.max(0, position)).split("\n").length;

/** An error at the first line of a model that `pattern` matches. */
export const modelError = (
  { source, sql }: Pick<Model, "source" | "sql">,
  where: RegExp | number,
  cause: string,
): UsageError =>
  new UsageError(`${source}:${typeof where === "number" ? where : lineAt(sql, sql.search(where))}: ${cause}`);

interface Field {
  field: string;
  audit?: string;
  value: string;
  indent: number;
  line: number;
}

/**
 * The comment lines before a model's SQL. `inputs:`, `key:`, `kind:` and `audit NAME:` are fields, which go on in
 * lines that are indented further. All else is its definition.
 */
function readHeader(sql: string): { definition: string[]; fields: Field[] } {
  const definition: string[] = [];
  const fields: Field[] = [];
  let open: Field | undefined;
  for (const [index, line] of sql.split("\n").entries()) {
    const commented = /^\s*--(\s*)(.*?)\s*$/.exec(line);
    if (!commented && line.trim()) break;
    const [, space = "", comment = ""] = commented ?? [];
    const start = FIELD.exec(comment);
    if (start) {
      const [, field = "audit", audit, value = ""] = start;
      open = { field: field.toLowerCase(), audit, value, indent: space.length, line: index + 1 };
      fields.push(open);
    } else if (open && comment && space.length > open.indent) open.value += `\n${comment}`;
    else {
      open = undefined;
      if (comment) definition.push(comment);
    }
  }
  return { definition, fields };
}

export function parseModel(source: string, text: string): Model {
  const sql = text.replace(/\r\n?/g, "\n");
  const name = basename(source)
    .replace(/\.sql$/i, "")
    .toLowerCase();
  const fail = (where: RegExp | number, cause: string): never => {
    throw modelError({ source, sql }, where, cause);
  };
  if (!TABLE_NAME.test(name))
    fail(1, "a model is named by its file. Use letters, digits and _, starting with a letter.");

  const { definition, fields } = readHeader(sql);
  const listed = (wanted: string): string[] =>
    fields.flatMap(({ field, value }) => (field === wanted ? listOf(value) : []));
  const [kind = /^(fact|dim|ez)_/.test(name) ? "view" : "table"] = listed("kind");
  if (kind !== "view" && kind !== "table") fail(/kind\s*:/i, `kind is table or view, not "${kind}".`);
  const audits = fields.filter(({ field }) => field === "audit");
  const inputs = fields.flatMap(({ field, value }) => (field === "input" ? value.toLowerCase() : [])).join();
  const byDate = [...inputs.matchAll(BY_DATE)].map(([, input, column]) => [input, column]);
  const model: Model = {
    name,
    source,
    sql,
    definition: definition.join(" "),
    isView: kind === "view",
    inputs: [...new Set(listOf(inputs.replace(BY_DATE, "$1")))],
    ...(byDate.length > 0 && { byDate: Object.fromEntries(byDate) }),
    key: listed("key"),
    audits: Object.fromEntries(audits.map(({ audit, value, line }) => [audit ?? `at line ${line}`, value])),
  };
  const [first, second] = statementsIn(sql);
  if (first === undefined) fail(1, "the model has no SELECT.");
  else if (second) fail(lineAt(sql, first.length), "a model is one SELECT. Give the next one a file of its own.");
  if (model.inputs.length === 0) fail(1, 'the header names no inputs. Add a line such as "-- inputs: raw_logs".');
  if (!model.isView && model.key.length === 0) {
    fail(
      1,
      'the header names no key. Add the columns that identify a row, as in "-- key: contract", or "-- key: dt" for one row a date.',
    );
  }
  if (model.isView && model.byDate)
    fail(
      INPUTS_LINE,
      `a view spans dates, so it sees all of ${byDate[0]![0]}. Remove "by ${byDate[0]![1]}", and join on the date.`,
    );
  if (model.isView && audits.length > 0)
    fail(audits[0]!.line, "a view is never built, so its audit would never run. Move it to a table.");
  if (Object.keys(model.audits).length < audits.length) fail(audits.at(-1)!.line, "two audits have one name.");
  return model;
}

/** Each model after its inputs. Refuses a cycle. */
export function inOrder(models: readonly Model[]): Model[] {
  const byName = new Map(models.map((model) => [model.name, model]));
  const ordered = new Set<Model>();
  function visit(model: Model, path: readonly string[]): void {
    if (ordered.has(model)) return;
    if (path.includes(model.name)) {
      const cycle = [...path.slice(path.indexOf(model.name)), model.name].join(" -> ");
      throw modelError(model, INPUTS_LINE, `the models form a cycle: ${cycle}. Remove one of these inputs.`);
    }
    for (const input of model.inputs) if (byName.has(input)) visit(byName.get(input)!, [...path, model.name]);
    ordered.add(model);
  }
  for (const model of models) visit(model, []);
  return [...ordered];
}
