import type { Dataset } from "../../schemas/dataset.ts";
import { RAW_DATASETS, rawBlocks, rawLogs, rawTraces, rawTransactions } from "../../schemas/raw.ts";
import type { Catalog } from "../catalog/catalog.ts";
import { VarveError } from "../errors.ts";
import { readParquet } from "../sql.ts";
import { type ChainLake, discard, newId } from "./chain-lake.ts";
import type { Segment } from "./cover.ts";
import { hasSurplus, isCurrent } from "./freshness.ts";
import { layoutOf } from "./layout.ts";
import { readBlocks, selectRows } from "./read.ts";
import type { Piece } from "./records.ts";
import { commonChecks } from "./runs.ts";
import { seal } from "./seal.ts";
import { Spool, type Spooled } from "./tsv.ts";

/** Slices that overlap share no recorded seam, so the merged blocks themselves are checked. */
async function audit(lake: ChainLake, piece: Piece): Promise<void> {
  const { files, holds, from, to } = piece;
  if (holds && files[rawBlocks.name]!.rows < 2) return;
  const [found] = await lake.workshop.engine.rows<Record<string, string | null>>(`
    SELECT min(block_number) FILTER (block_number = before + 1 AND parent_hash <> hash_before OR block_number <= before) AS broken,
      coalesce(sum(transaction_count), 0) AS transactions, coalesce(sum(log_count), 0) AS logs
    FROM (SELECT *, lag(block_number) OVER () AS before, lag(block_hash) OVER () AS hash_before
      FROM ${readParquet([files[rawBlocks.name]!.key])})`);
  const counts = [to - from + 1, found!.transactions, found!.logs].join();
  const stored = [rawBlocks, rawTransactions, rawLogs].map(({ name }) => files[name]!.rows).join();
  if (found!.broken === null && (holds || counts === stored)) return;
  discard(Object.values(files));
  const fault =
    found!.broken === null ? "hold other rows than their blocks count" : `do not link at block ${found!.broken}`;
  throw new VarveError(`The slices of blocks ${from} to ${to} ${fault}. Run varve verify --repair.`);
}

/** Traces that some of the blocks lack are dropped, and so are the counts of them. */
const keepsTraces = (segments: readonly Segment[]): boolean =>
  segments.every(({ piece }) => rawTraces.name in piece.files);

async function joined(lake: ChainLake, segments: readonly Segment[], table: Dataset): Promise<Spooled> {
  const blanked = table === rawBlocks && !keepsTraces(segments) ? "trace_count" : undefined;
  const filled = segments.filter(({ piece }) => piece.files[table.name]!.rows > 0);
  if (filled.length === 0) return new Spool(lake.workshop.scratch.path("tsv")).close();
  const selects = await Promise.all(filled.map((segment) => selectRows(lake, segment, table, { ...table, blanked })));
  return lake.workshop.spool(selects.join(" UNION ALL "));
}

/** The rows that the present contracts need, for each raw table in turn. */
async function narrowed(lake: ChainLake, segments: readonly Segment[], { contracts }: Catalog): Promise<Spooled[]> {
  const spools = RAW_DATASETS.map(() => new Spool(lake.workshop.scratch.path("tsv")));
  const hasTraces = keepsTraces(segments);
  for (const segment of segments) {
    for await (const block of readBlocks(lake, segment)) {
      const kept = contracts.narrow(block);
      if (!kept) continue;
      const header = hasTraces ? kept.header : { ...kept.header, trace_count: null };
      const tables = [[header], kept.transactions, kept.logs, hasTraces ? kept.traces : []];
      for (const [at, rows] of tables.entries()) for (const row of rows) spools[at]!.add(RAW_DATASETS[at]!, row);
    }
  }
  return spools.map((spool) => spool.close());
}

/**
 * One piece from consecutive segments, with the bytes that it would have had if it had been stored in one go.
 * With a `scope`, the rows of contracts that it no longer lists are dropped.
 */
export async function merge(lake: ChainLake, segments: readonly Segment[], scope?: Catalog): Promise<Piece> {
  const pieces = segments.map(({ piece }) => piece);
  const [first, last] = [pieces[0]!, pieces.at(-1)!];
  const { to } = segments.at(-1)!;
  const isInScope = scope !== undefined && pieces.every((piece) => isCurrent(piece, scope));
  // A child that was found since the plan was made leaves nothing that several pieces are sure to hold in common.
  const holds = last.holds && (isInScope ? scope.coverage.present(to) : pieces.length > 1 ? [] : last.holds);
  const narrows = isInScope && pieces.some((piece) => hasSurplus(piece, scope));
  const kept = narrows ? await narrowed(lake, segments, scope) : undefined;
  const tables = RAW_DATASETS.filter(({ name }) => pieces.every(({ files }) => name in files));
  const sealing = tables.map(async (table) => {
    const spooled = kept?.[RAW_DATASETS.indexOf(table)] ?? (await joined(lake, segments, table));
    return [table.name, await seal(lake.workshop, layoutOf(table), spooled)] as const;
  });
  const files = Object.fromEntries(await Promise.all(sealing));
  const storing = files[rawBlocks.name]!.rows > 0 ? pieces.filter(({ files }) => files[rawBlocks.name]!.rows > 0) : [];
  const piece: Piece = {
    ...last,
    id: newId(),
    from: segments[0]!.from,
    to,
    holds,
    parentHash: first.parentHash,
    dateBefore: first.dateBefore,
    checks: storing.map(({ checks }) => checks).reduce(commonChecks, undefined) ?? [],
    isSearched: pieces.some(({ isSearched }) => isSearched) || undefined,
    isMerged: true,
    storedAt: pieces
      .map(({ storedAt }) => storedAt)
      .sort()
      .at(-1)!,
    decoded: undefined,
    census: undefined,
    files,
  };
  await audit(lake, piece);
  return piece;
}
