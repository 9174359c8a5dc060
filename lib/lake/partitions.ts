import { hash } from "node:crypto";
import { rawTraces } from "../../schemas/raw.ts";
import { type Catalog, RAW_VERSION } from "../catalog/catalog.ts";
import { partName } from "./grid.ts";
import type { DataFile, Partition, Piece } from "./records.ts";

export const rowsIn = ({ files }: Pick<Partition, "files">): number =>
  Object.values(files).reduce((sum, { rows }) => sum + rows, 0);

/** The partition that follows `old` when it is built again. */
export function rebuilt(
  old: Partition | undefined,
  version: string,
  files: Record<string, DataFile>,
  inputs?: string,
): Partition {
  const checksum = hash(
    "sha256",
    Object.values(files)
      .map((file) => file.checksum)
      .join("\n"),
  );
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
  for (const name of new Set([...catalog.tables.keys(), rawTraces.name])) {
    const { layer, version } = catalog.tables.get(name) ?? { layer: "raw", version: RAW_VERSION };
    if (
      layer === "curated" ||
      (layer === "decoded" && !builds(name)) ||
      (parts.length === 0 && !catalog.tables.has(name))
    )
      continue;
    if (parts.some(({ files }) => !files[name])) {
      if (layer === "raw") delete partitions[name];
      continue;
    }
    const files = Object.fromEntries(
      parts.map((part) => [partName(catalog.settings.batches, part.from), part.files[name]!]),
    );
    const keysOf = (named: Record<string, DataFile> = {}): string =>
      Object.values(named)
        .map(({ key }) => key)
        .join();
    if (old[name]?.version !== version || keysOf(old[name].files) !== keysOf(files))
      partitions[name] = rebuilt(old[name], version, files);
  }
  return partitions;
}
