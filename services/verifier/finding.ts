import type { Span } from "../../lib/spans.ts";

export interface Finding {
  dt?: string;
  text: string;
  /** What `--repair` does about it: fetch blocks again, build a table again, or remove a file. */
  refetch?: Span;
  rebuild?: string;
  remove?: string;
}
