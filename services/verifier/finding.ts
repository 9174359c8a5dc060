import type { Seed } from "../../lib/lake/records.ts";
import type { Span } from "../../lib/spans.ts";

export interface Finding {
  dt?: string;
  text: string;
  /** What `--repair` does about it: fetch blocks again, build a table again, or remove a file. */
  refetch?: Span;
  rebuild?: string;
  remove?: string;
  /** Or copy this data file from the models folder again. */
  seed?: Seed;
}

/** Only raw rows need the node. */
export const remedyFor = (table: string, { from, to }: Span): Partial<Finding> =>
  table.startsWith("raw_") ? { refetch: { from, to } } : { rebuild: table };
