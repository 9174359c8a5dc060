import { rawLogs } from "../../schemas/raw.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { inSpan } from "../lake/read.ts";
import { overlap, type Span } from "../spans.ts";
import { readParquet } from "../sql.ts";
import { sourcesOf } from "./sources.ts";

const FILES_AT_ONCE = 32;

/** The configured contracts that have no log in a range. It stops reading once each has been seen. */
export async function quietContracts(lake: ChainLake, range: Span): Promise<string[]> {
  const sources = sourcesOf(lake, rawLogs.name).filter((source) => overlap(source, range));
  const { contracts } = lake.catalog;
  const quiet = new Set(contracts.all);
  while (quiet.size > 0 && sources.length > 0) {
    const paths = await Promise.all(sources.splice(-FILES_AT_ONCE).map(({ file }) => lake.pathOf(file)));
    const select = `SELECT DISTINCT address FROM ${readParquet(paths)} WHERE ${inSpan(range)}`;
    // A live writer may have merged a slice away. Saying nothing is then better than saying what may be false.
    const seen = await lake.workshop.engine.rows<{ address: string }>(select).catch(() => undefined);
    if (!seen) return [];
    for (const { address } of seen)
      for (const owner of contracts.ownersOf({ address, block_number: range.to })) quiet.delete(owner);
  }
  return [...quiet].map(({ name, addresses }) => (addresses.length === 1 ? `${name} (${addresses[0]})` : name));
}
