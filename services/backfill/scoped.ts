import { pMapIterable } from "p-map";
import type { Catalog } from "../../lib/catalog/catalog.ts";
import { prefetch } from "../../lib/chain/prefetch.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { addressesOf, birthsOf, countAddresses } from "../../lib/lake/contracts.ts";
import { type Segment, wholeOf } from "../../lib/lake/cover.ts";
import { isCurrent } from "../../lib/lake/freshness.ts";
import { locate } from "../../lib/lake/plan.ts";
import { readBlocks } from "../../lib/lake/read.ts";
import type { Piece } from "../../lib/lake/records.ts";
import { headerOf, type Run, runOf } from "../../lib/lake/runs.ts";
import type { Storable } from "../../lib/lake/store.ts";
import { numbersIn, overlap, type Span, sizeOf, subtract } from "../../lib/spans.ts";
import { type Block, rawTraces, sizeOfBlock } from "../../schemas/raw.ts";
import type { Anchor } from "./anchor.ts";
import { type Cell, cellsOf } from "./cells.ts";
import { ADDRESSES_PER_CALL, type LogSearch } from "./logs.ts";
import { neighbour, type Source } from "./whole-chain.ts";

const RUN_BYTES = 4 * 2 ** 20;
/** Cells are gathered until they have this many hits, or are this many, and their blocks are then fetched together. */
const STRETCH = { hits: 4000, cells: 128 };

interface Search extends Cell {
  /** What the lake holds of the cell under an earlier scope. Its blocks are not paid for again. */
  stored?: Piece;
}

interface Found extends Search {
  hits: number[];
  /** How many children were known when it was searched. */
  childCount: number;
}

/** The addresses whose logs a cell still lacks. */
export function* addressesFor(
  { coverage, children }: Catalog,
  through: number,
  held: readonly string[] = [],
): Generator<string> {
  for (const contract of coverage.lacking(held, through)) {
    for (const { addresses } of birthsOf(contract)) yield* addresses;
    for (const [address] of addressesOf(contract, children, through)) yield address;
  }
}

/** With very many addresses, asking after them all would take more calls than fetching every block. */
export function isCheaperWhole({ coverage, children }: Catalog, span: Span, held: readonly string[] = []): boolean {
  let addresses = 0;
  for (const contract of coverage.lacking(held, span.to)) addresses += countAddresses(contract, children, span.to);
  return addresses / ADDRESSES_PER_CALL > sizeOf([span]);
}

async function* searchesOf(lake: ChainLake, source: Source, span: Span, replaces: boolean): AsyncGenerator<Search> {
  const { catalog } = lake;
  const isReusable = ({ piece }: Segment): boolean =>
    !replaces && !isCurrent(piece, catalog) && (!catalog.settings.traces || rawTraces.name in piece.files);
  const reusable = lake.plan.dates.flatMap(({ segments }) =>
    segments.filter((segment) => overlap(segment, span) && isReusable(segment)),
  );
  const stretches: (Span | Segment)[] = [
    ...reusable,
    ...subtract(
      span,
      reusable.map(({ piece }) => piece),
    ),
  ];
  let next = 0;
  for (const stretch of stretches.sort((a, b) => a.from - b.from)) {
    const stored = "piece" in stretch && stretch.piece.from >= next ? stretch.piece : undefined;
    const { to } = "piece" in stretch ? stretch.piece : stretch;
    if (stored)
      yield {
        first: { ...stored, number: stored.from },
        last: { ...stored, number: to },
        stored,
        dt: locate(lake.plan, stretch.from)!.dt,
      };
    else if (to >= next)
      yield* cellsOf(
        source.node,
        catalog.settings.batches,
        { from: Math.max(next, stretch.from), to },
        source.concurrency,
      );
    next = Math.max(next, to + 1);
  }
}

/** A cell's blocks in order: the fetched ones, and between them those that the lake has. */
async function* blocksOf(
  lake: ChainLake,
  { hits, stored }: Found,
  fetched: AsyncIterator<Block>,
): AsyncGenerator<Block> {
  let taken = 0;
  for await (const block of stored ? readBlocks(lake, wholeOf(stored)) : []) {
    const number = block.header.block_number;
    for (; hits[taken]! <= number; taken++) yield (await fetched.next()).value;
    if (hits[taken - 1] !== number) yield block;
  }
  for (; taken < hits.length; taken++) yield (await fetched.next()).value;
}

async function* runsOfCell(
  lake: ChainLake,
  { contracts, coverage }: Catalog,
  cell: Found,
  fetched: AsyncIterator<Block>,
): AsyncGenerator<Run> {
  let { first } = cell;
  let kept: Block[] = [];
  let bytes = 0;
  function cut(last: Cell["last"]): Run {
    // Should the search have missed a child, the cell holds nothing for sure, and is searched again.
    const isSure = coverage.childCount(cell.last.number) === cell.childCount;
    const holds = (through: number): string[] => (isSure ? coverage.present(through) : []);
    const scope = { before: holds(first.number - 1), holds: holds(last.number), isSearched: true };
    const run = { ...runOf(first, last, kept, lake.settings.traces), scope, dt: cell.dt };
    [first, kept, bytes] = [{ number: last.number + 1, parentHash: last.hash }, [], 0];
    return run;
  }
  for await (const block of blocksOf(lake, cell, fetched)) {
    await lake.addChildren(contracts.childrenIn(block.logs));
    const narrowed = contracts.narrow(block);
    if (narrowed) kept.push(narrowed);
    bytes += narrowed ? sizeOfBlock(narrowed) : 0;
    // A run is also cut when the next block is still to be paid for, so that a budget that runs out keeps its progress.
    if (kept.length > 0 && (bytes > RUN_BYTES || !cell.stored) && block.header.block_number < cell.last.number)
      yield cut(headerOf(block));
  }
  yield cut(cell.last);
}

/** The blocks of `spans` in which the contracts logged, each proved in full, as runs that leave no gap. */
export async function* scoped(
  lake: ChainLake,
  source: Source,
  anchor: Anchor,
  search: LogSearch,
  spans: readonly Span[],
  replaces: boolean,
): AsyncGenerator<Storable> {
  const { node } = source;
  const { catalog } = lake;
  // Whatever is searched ahead when a budget runs out is paid for and lost.
  const isThrifty = node.rpc.options.maxCalls !== undefined;
  const concurrency = isThrifty ? 1 : source.concurrency;
  const limits = {
    concurrency,
    maxBytes: 32 * 2 ** 20,
    blocksPerRequest: () => (isThrifty ? 1 : node.blocksPerRequest),
  };

  async function find(cell: Search): Promise<Found> {
    const span = { from: cell.first.number, to: cell.last.number };
    const childCount = catalog.coverage.childCount(span.to);
    if (isCheaperWhole(catalog, span, cell.stored?.holds)) return { ...cell, childCount, hits: [...numbersIn([span])] };
    const hits = new Set<number>();
    for await (const logs of search.find(span, addressesFor(catalog, span.to, cell.stored?.holds))) {
      for (const log of logs) if (catalog.contracts.keeps(log)) hits.add(log.block_number);
    }
    return { ...cell, childCount, hits: [...hits].sort((a, b) => a - b) };
  }

  async function* runsOfStretch(cells: readonly Found[]): AsyncGenerator<Run> {
    const fetched = (async function* () {
      for await (const { blocks } of prefetch(
        cells.flatMap(({ hits }) => hits),
        (numbers) => node.blocks(numbers),
        limits,
      ))
        yield* blocks;
    })();
    for (const cell of cells) {
      for await (const run of runsOfCell(lake, catalog, cell, fetched)) {
        await anchor.check({ number: run.to, hash: run.hash });
        yield run;
      }
    }
  }

  await search.calibrate({ from: spans[0]!.from, to: spans.at(-1)!.to });
  for (const span of spans) {
    const [before, after] = await Promise.all([neighbour(source, span.from - 1), neighbour(source, span.to + 1)]);
    if (after) await anchor.check(after);
    if (before) yield before;
    const stretch: Found[] = [];
    for await (const cell of pMapIterable(searchesOf(lake, { ...source, concurrency }, span, replaces), find, {
      concurrency,
    })) {
      stretch.push(cell);
      const isFull =
        stretch.length >= STRETCH.cells || stretch.reduce((sum, { hits }) => sum + hits.length, 0) >= STRETCH.hits;
      if (isThrifty || isFull) yield* runsOfStretch(stretch.splice(0));
    }
    yield* runsOfStretch(stretch);
    if (after) yield after;
  }
}
