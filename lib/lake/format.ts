import type { Span } from "../spans.ts";
import type { ChildList, DataFile, Day, Extent } from "./records.ts";

// To change what a record holds, or any file's layout, add a migration. A release refuses a format above its own, so
// it never writes to a lake that it would misread. Records are migrated as they are read, and are stored in the new
// format at their next change. Files are rewritten by `varve build`, which goes by their `layout`.

type Migration = (name: string, value: never) => unknown;

/** Format 1 recorded no layouts. Those of contracts' tables and of models stay unknown, so they are written again. */
const LAYOUTS_1: Record<string, string> = {
  raw_blocks: "139839aa",
  raw_transactions: "4d43da3e",
  raw_logs: "a2df49cb",
  raw_traces: "b5dbd5ad",
  decoded_transfers: "0a88decd",
  decoded_transaction_fees: "4a04fdc6",
  decoded_contract_creations: "fd634ecc",
  decoded_user_operations: "5ede5110",
  decoded_dex_swaps: "d3b46994",
};

function fromFormat1(name: string, value: never): unknown {
  if (name === "settings") return { ...(value as object), revision: 0, listed: {} };
  if (name === "children") {
    const factories = Object.entries(value as Record<string, { created: Record<string, number>; scanned: Span[] }>);
    return Object.fromEntries(
      factories.map(([key, { created, scanned }]) => [
        key,
        { addresses: Object.keys(created).join(""), blocks: Object.values(created), scanned },
      ]),
    ) satisfies ChildList;
  }
  if (name === "stream") return value;
  const day: Day = value;
  // An empty file keeps no layout either, since today's way to write one is not to.
  const stamp = (table: string, file: DataFile): void => {
    if (file.rows > 0 && LAYOUTS_1[table]) file.layout = LAYOUTS_1[table];
  };
  for (const { files } of day.slices) for (const [table, file] of Object.entries(files)) stamp(table, file);
  for (const [table, { files }] of Object.entries(day.partitions))
    for (const file of Object.values(files)) stamp(table, file);
  const renamed = <Old extends Extent>({ undecoded, ...extent }: Old & { undecoded?: Extent["decoded"] }) =>
    undecoded ? { ...extent, decoded: undecoded } : extent;
  return { ...day, slices: day.slices.map(renamed), parts: day.parts.map(renamed) };
}

/** The first takes a record from format 1 to format 2. */
const MIGRATIONS: Migration[] = [fromFormat1];

export const LAKE_FORMAT = MIGRATIONS.length + 1;

export const migrated = (name: string, format: number, value: unknown): unknown =>
  MIGRATIONS.slice(format - 1).reduce((older, migrate) => migrate(name, older as never), value);
