import { over } from "../../lib/catalog/relations.ts";
import type { Schemas } from "../../lib/catalog/schemas.ts";
import type { Engine } from "../../lib/lake/engine.ts";
import type { Model } from "../../lib/lake/records.ts";
import { identifier, literal, wordsIn } from "../../lib/sql.ts";

const ROWS_NAMED = 3;

/** The file is in the order of its key, so copies are neighbours, and no memory is needed to find them. */
function duplicatesOf(model: Model): string {
  const key = model.key.map(identifier).join(", ");
  const marked = `SELECT ${key}, row(${key}) IS NOT DISTINCT FROM lag(row(${key})) OVER () AS "#copy" FROM ${identifier(model.name)}`;
  return `SELECT ${key}, count(*) + 1 AS copies FROM (${marked}) WHERE "#copy" GROUP BY ALL`;
}

/** The first audit that finds rows, with some of them. A unique key is always audited. `inputs` has the new file too. */
export async function audit(
  engine: Engine,
  schemas: Schemas,
  model: Model,
  inputs: Record<string, string>,
  rowCount: number,
): Promise<string | undefined> {
  const audits: Record<string, string> = rowCount > 1 ? { unique_key: duplicatesOf(model) } : {};
  for (const [name, sql] of Object.entries(model.audits)) audits[name] = (await schemas.exact(model, sql)).sql;
  const selects = Object.entries(audits).map(
    ([name, sql]) =>
      `(SELECT ${literal(name)} AS audit, to_json(offender)::VARCHAR AS row FROM (${sql}\n) AS offender LIMIT ${ROWS_NAMED})`,
  );
  if (selects.length === 0) return undefined;
  const named = wordsIn(selects.join());
  const used = Object.fromEntries(Object.entries(inputs).filter(([name]) => name === model.name || named.has(name)));
  const found = await engine.rows<{ audit: string; row: string }>(over(used, selects.join(" UNION ALL ")));
  const rows = found.filter(({ audit }) => audit === found[0]!.audit).map(({ row }) => row.slice(0, 300));
  return found[0] && `${model.source}: audit ${found[0].audit} fails on ${rows.join(", ")}`;
}
