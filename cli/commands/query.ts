import { copyFileSync, createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { UsageError } from "../../lib/errors.ts";
import { count, some } from "../../lib/format.ts";
import { type Format, writeResult } from "../../lib/query/output.ts";
import { query, queryEngine, type Scanned } from "../../lib/query/query.ts";
import type { Context } from "../context.ts";
import { readStdin } from "../files.ts";

const MOST_QUERY_MB = 16;

interface QueryFlags {
  format: Format;
  output?: string;
  explain?: boolean;
  memory?: number;
}

function explanation({ table, read, all }: Scanned): string {
  const partitions = (sources: Scanned["read"]): number =>
    new Set(sources.map(({ lake, dt }) => `${lake.chainId}/${dt}`)).size;
  return `${table}: read ${partitions(read)} of ${count(partitions(all), "partition")}, ${read.length} of ${count(all.length, "file")}`;
}

export default async function (
  context: Context,
  { format, output, explain, memory }: QueryFlags,
  sql: string,
): Promise<void> {
  if (format === "parquet" && !output && process.stdout.isTTY)
    throw new UsageError("Parquet is not for a terminal. Add --output FILE.");
  const lake = await context.lake("read");
  const { scratch } = lake.workshop;
  const ids = (await lake.chainIds()).filter((id) => id === (context.flags.chain ?? id));
  const chains = await Promise.all(ids.map((id) => lake.chain(id)));
  const path = scratch.path(format);
  const statement = sql === "-" ? await readStdin("The query", MOST_QUERY_MB) : sql;
  const { scanned } = await query(
    chains,
    () => queryEngine(scratch, memory, context.signal),
    statement,
    (engine, last) => writeResult(engine, last, format, path),
  );
  if (chains.length === 0 && scanned.length > 0) {
    throw new UsageError(
      `The lake ${lake.storage.location} holds no data${context.flags.chain ? ` of chain ${context.flags.chain}` : ""}. Check --lake, or fill it with varve backfill or varve run.`,
    );
  }
  if (output) copyFileSync(path, output);
  else await pipeline(createReadStream(path), process.stdout, { end: false });
  for (const { table, unbuilt } of scanned.filter(({ unbuilt }) => unbuilt.length > 0)) {
    (await import("../../lib/log.ts")).log.warn(
      `${table} is out of date or absent on ${some(unbuilt, 3)}. See varve status.`,
    );
  }
  if (explain) console.error(scanned.map(explanation).join("\n") || "read 0 partitions, 0 files");
}
