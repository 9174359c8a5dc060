import { snakeCase } from "../abi/columns.ts";
import type { Engine } from "../lake/engine.ts";
import type { Model, Seed } from "../lake/records.ts";
import { identifier } from "../sql.ts";
import { INPUTS_LINE, modelError } from "./model.ts";
import { plainRelation } from "./relations.ts";

/** The column that `by <word>` means. `dt` is varve's own name for a date, so it also means a file's only date column. */
function dateColumn(model: Model, seed: Seed, word: string): string {
  const dated = Object.keys(seed.columns).filter((name) => /^(DATE|TIMESTAMP[^[]*)$/.test(seed.columns[name]!));
  const named = snakeCase(word);
  const column = named === "dt" && !("dt" in seed.columns) && dated.length === 1 ? dated[0]! : named;
  if (dated.includes(column)) return column;
  const advice = dated.length > 0 ? `Write by ${dated.join(" or by ")}.` : "Give it one, with dates as 2024-03-01.";
  throw modelError(model, INPUTS_LINE, `${seed.name} has no column of dates named ${word}. ${advice}`);
}

/** SQL for a data file's rows of one date. Their order is not the file's, so that sorting the file rebuilds nothing. */
export const rowsOfDate = (relation: string, column: string, dt: string): string =>
  `FROM (${relation}) WHERE ${identifier(column)}::DATE = DATE '${dt}' ORDER BY ALL`;

async function checksumsOf(engine: Engine, model: Model, seed: Seed, column: string): Promise<Record<string, string>> {
  const dates = await engine.rows<{ dt: string | null; checksum: string }>(
    `SELECT ${identifier(column)}::DATE::VARCHAR AS dt,
       count(*) || '-' || to_hex(sum(md5_number_lower(to_json("#row")::VARCHAR))) AS checksum
     FROM (${plainRelation(seed.columns, [seed.file.key])}) AS "#row" GROUP BY 1 ORDER BY 1`,
  );
  if (dates.some(({ dt }) => dt === null)) {
    const cause = `some rows of ${seed.name} have no ${column}, so no date would see them`;
    throw modelError(model, INPUTS_LINE, `${cause}. Give each a date, or remove "by ${model.byDate![seed.name]}".`);
  }
  return Object.fromEntries(dates.map(({ dt, checksum }) => [dt, checksum]));
}

/** Gives each data file that a model takes by date a checksum for each date's rows. */
export async function splitByDate(engine: Engine, models: readonly Model[], seeds: readonly Seed[]): Promise<void> {
  for (const model of models) {
    for (const [input, word] of Object.entries(model.byDate ?? {})) {
      const seed = seeds.find(({ name }) => name === input);
      if (!seed) {
        const cause = `"by" is for a data file, and the models folder has none named ${input}`;
        throw modelError(model, INPUTS_LINE, `${cause}. A table is taken one date at a time without it.`);
      }
      const column = dateColumn(model, seed, word);
      seed.byDate ??= {};
      seed.byDate[word] ??= { column, checksums: await checksumsOf(engine, model, seed, column) };
    }
  }
}
