import { RAW_DATASETS, rawBlocks, rawLogs, rawTransactions } from "../../schemas/raw.ts";
import { VarveError } from "../errors.ts";
import { literal } from "../sql.ts";
import { type ChainLake, discard, newId } from "./chain-lake.ts";
import type { Segment } from "./cover.ts";
import { selectRows } from "./read.ts";
import type { Piece } from "./records.ts";
import { commonChecks } from "./runs.ts";
import { seal } from "./seal.ts";
import { layoutOf } from "./tsv.ts";

/** Slices that overlap share no recorded seam, so the merged blocks themselves are checked. */
async function audit(lake: ChainLake, piece: Piece): Promise<void> {
  const { files, holds, from, to } = piece;
  const [found] = await lake.workshop.engine.rows<Record<string, string | null>>(`
    SELECT min(block_number) FILTER (block_number = before + 1 AND parent_hash <> hash_before OR block_number <= before) AS broken,
      coalesce(sum(transaction_count), 0) AS transactions, coalesce(sum(log_count), 0) AS logs
    FROM (SELECT *, lag(block_number) OVER () AS before, lag(block_hash) OVER () AS hash_before
      FROM read_parquet(${literal(files[rawBlocks.name]!.key)}, hive_partitioning = false))`);
  const counts = [to - from + 1, found!.transactions, found!.logs].join();
  const stored = [rawBlocks, rawTransactions, rawLogs].map(({ name }) => files[name]!.rows).join();
  if (found!.broken === null && (holds || counts === stored)) return;
  discard(Object.values(files));
  const fault =
    found!.broken === null ? "hold other rows than their blocks count" : `do not link at block ${found!.broken}`;
  throw new VarveError(`The slices of blocks ${from} to ${to} ${fault}. Run varve verify --repair.`);
}

/** One piece from consecutive segments, with the bytes that it would have had if it had been stored in one go. */
export async function merge(lake: ChainLake, segments: readonly Segment[]): Promise<Piece> {
  const pieces = segments.map(({ piece }) => piece);
  const [first, last] = [pieces[0]!, pieces.at(-1)!];
  const tables = RAW_DATASETS.filter(({ name }) => pieces.every(({ files }) => name in files));
  const sealing = tables.map(async (table) => {
    const selects = await Promise.all(segments.map((segment) => selectRows(lake, segment, table)));
    return [
      table.name,
      await seal(lake.workshop, layoutOf(table), await lake.workshop.spool(selects.join(" UNION ALL "))),
    ] as const;
  });
  const storing = pieces.filter(({ files }) => files[rawBlocks.name]!.rows > 0);
  const piece: Piece = {
    ...last,
    id: newId(),
    from: segments[0]!.from,
    to: segments.at(-1)!.to,
    parentHash: first.parentHash,
    dateBefore: first.dateBefore,
    checks: storing.map(({ checks }) => checks).reduce(commonChecks, undefined) ?? [],
    isSearched: pieces.some(({ isSearched }) => isSearched) || undefined,
    isMerged: true,
    storedAt: pieces
      .map(({ storedAt }) => storedAt)
      .sort()
      .at(-1)!,
    undecoded: undefined,
    files: Object.fromEntries(await Promise.all(sealing)),
  };
  await audit(lake, piece);
  return piece;
}
