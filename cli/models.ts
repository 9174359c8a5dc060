import { existsSync, readdirSync } from "node:fs";
import { join, parse, relative } from "node:path";
import { parseModel, TABLE_NAME } from "../lib/catalog/model.ts";
import { loadSeed } from "../lib/catalog/seed.ts";
import { splitByDate } from "../lib/catalog/seed-dates.ts";
import { UsageError } from "../lib/errors.ts";
import type { Settings } from "../lib/lake/records.ts";
import type { Workshop } from "../lib/lake/workshop.ts";
import { readText } from "./files.ts";

/** A folder's models and data files. Each is a table or view named by its file. */
export async function readModels(folder: string, workshop: Workshop): Promise<Pick<Settings, "models" | "seeds">> {
  if (!existsSync(folder))
    throw new UsageError(`There is no folder ${folder}. Make it, or remove models: from varve.yaml.`);
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((name) => !/(^|[\\/])[.~]/.test(name))
    .sort()
    .map((name) => join(folder, name));
  const sourceOf = (path: string): string => relative(join(folder, ".."), path);
  const models = paths.filter((path) => /\.sql$/i.test(path)).map((path) => parseModel(sourceOf(path), readText(path)));
  const seeds = [];
  for (const path of paths.filter((name) => /\.(csv|tsv|parquet)$/i.test(name))) {
    const name = parse(path).name.toLowerCase();
    if (!TABLE_NAME.test(name))
      throw new UsageError(
        `${path}: a data file is a table of its name. Use letters, digits and _, starting with a letter.`,
      );
    seeds.push(await loadSeed(workshop, name, path, /\.parquet$/i.test(path) ? undefined : readText(path)));
  }
  await splitByDate(workshop.engine, models, seeds);
  return { models, seeds };
}
