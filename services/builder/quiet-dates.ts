import { readFileSync, writeFileSync } from "node:fs";
import type { Catalog } from "../../lib/catalog/catalog.ts";
import { filledFiles } from "../../lib/lake/partitions.ts";
import type { DataFile, Model } from "../../lib/lake/records.ts";
import { memoized } from "../../lib/memoized.ts";
import type { Job } from "./inputs.ts";

// Most dates of a sparse contract have no row. A model then has no way to tell one date from another, so what it gave
// for one is what it gives for the next, and no statement need run.

const MOST_BYTES = 2 ** 16;

const latestOf = memoized((_: Catalog) => new Map<Model, { inputs: string; file: DataFile; bytes?: Buffer }>());

const isQuiet = ({ day }: Job, model: Model): boolean =>
  model.inputs.every((name) => filledFiles(day.partitions[name]).length === 0);

/** A copy of what a model gave on an earlier quiet date with the same `inputs`. */
export function recall(job: Job, model: Model, inputs: string): DataFile | undefined {
  const latest = latestOf(job.catalog).get(model);
  if (latest?.inputs !== inputs || !isQuiet(job, model)) return undefined;
  const key = latest.bytes ? job.lake.workshop.scratch.path("parquet") : "";
  if (latest.bytes) writeFileSync(key, latest.bytes);
  return { ...latest.file, key };
}

export async function remember(job: Job, model: Model, inputs: string, file: DataFile): Promise<void> {
  if (!isQuiet(job, model) || file.bytes > MOST_BYTES) return;
  // A row that names its date is right for that date alone.
  const selectsDate = Object.keys(await job.schemas.selectedBy(model)).some((name) => name.toLowerCase() === "dt");
  // An audit sees the date of the new rows.
  const auditsDate = /\bdt\b/i.test(Object.values(model.audits).join());
  if (file.rows > 0 && (selectsDate || auditsDate)) return;
  latestOf(job.catalog).set(model, { inputs, file, bytes: file.key ? readFileSync(file.key) : undefined });
}
