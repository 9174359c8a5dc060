import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { rawLogs, rawTraces } from "../../schemas/raw.ts";
import type { Catalog } from "../catalog/catalog.ts";
import { partName } from "./grid.ts";
import type { DataFile, Day, Partition, Piece } from "./records.ts";

const NO_ROWS = hash("sha256", "");

const checksumOf = (files: readonly (DataFile | undefined)[]): string =>
  hash("sha256", files.map((file) => file?.checksum ?? NO_ROWS).join("\n"));

export const rowsIn = ({ files }: Pick<Partition, "files">): number =>
  Object.values(files).reduce((sum, { rows }) => sum + rows, 0);

/** A partition's files that have rows. Opening an empty one would cost as much as opening any. */
export const filledFiles = (partition: Partition | undefined): DataFile[] =>
  Object.values(partition?.files ?? {}).filter(({ rows }) => rows > 0);

export const partitionFiles = (partitions: Day["partitions"]): [table: string, DataFile][] =>
  Object.entries(partitions).flatMap(([table, { files }]) =>
    Object.values(files).map((file): [string, DataFile] => [table, file]),
  );

/** What stands for a contract's table that a date's record leaves out, since decoding gave it no row. */
export function emptyPartition(day: Day, version: string): Partition {
  const at = day.partitions[rawLogs.name]!.built!.at;
  return { files: {}, version, attempts: 1, built: { at, checksum: checksumOf(day.parts.map(() => undefined)) } };
}

/** The partition that follows `old` when it is built again. */
export function rebuilt(
  old: Partition | undefined,
  version: string,
  files: Record<string, DataFile>,
  { inputs, checksum = checksumOf(Object.values(files)) }: { inputs?: string; checksum?: string },
): Partition {
  const built = { at: new Date().toISOString(), checksum, previousChecksum: old?.built?.checksum, inputs };
  return { files, version, attempts: (old?.attempts ?? 0) + 1, built };
}

/** `old`, with a new partition for each raw or decoded table of which the parts hold other files than it names. */
export function withParts(
  old: Record<string, Partition>,
  parts: readonly Piece[],
  catalog: Catalog,
  builds: (table: string) => boolean,
): Record<string, Partition> {
  const partitions = { ...old };
  const held = parts.flatMap(({ files }) => Object.keys(files));
  for (const name of new Set([...catalog.fixed, ...Object.keys(old), ...held])) {
    const table = catalog.table(name);
    if (!table || table.layer === "curated" || (table.layer === "decoded" && !builds(name))) continue;
    if (name === rawTraces.name && parts.length === 0 && !catalog.tables.has(name)) continue;
    if (!table.contract && parts.some(({ files }) => !files[name])) {
      if (table.layer === "raw") delete partitions[name];
      continue;
    }
    const files = Object.fromEntries(
      parts.flatMap(({ from, files }) =>
        files[name] ? [[partName(catalog.settings.batches, from), files[name]]] : [],
      ),
    );
    const checksum = checksumOf(parts.map(({ files }) => files[name]));
    const before = old[name];
    const isSame = before?.version === table.version && before.built?.checksum === checksum;
    if (isSame && isDeepStrictEqual(before.files, files)) continue;
    // One that loses its rows stays listed, so that the manifest shows its previous checksum.
    if (table.contract && rowsIn({ files }) === 0 && filledFiles(before).length === 0) delete partitions[name];
    else partitions[name] = rebuilt(before, table.version, files, { checksum });
  }
  return partitions;
}
