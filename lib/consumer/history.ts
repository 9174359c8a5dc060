import { isDeepStrictEqual } from "node:util";
import { UsageError } from "../errors.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { locate } from "../lake/plan.ts";
import { readBlocks, type Selections } from "../lake/read.ts";
import type { Contract, Piece } from "../lake/records.ts";
import { contains, rangeText } from "../spans.ts";
import type { CursorEvent } from "./cursor.ts";

export interface History {
  lake: ChainLake;
  selections?: Selections;
  /** The contracts of which the reader must get every log. */
  needs?: readonly Contract[];
}

/** A scoped piece holds the logs of its own contracts alone, and must not pass for all of another's. */
function checkScope({ lake, needs = [] }: History, { holds, to }: Piece, from: number): void {
  const { contracts, coverage } = lake.catalog;
  const isCovered = (contract: Contract): boolean => coverage.covers(holds!, contract, to);
  const isKept = (address: string, since: number): boolean =>
    contracts
      .ownersOf({ address, block_number: Number.MAX_SAFE_INTEGER })
      .some((owner) => isCovered(owner) && owner.fromBlock <= Math.max(from, since, owner.deployedAt ?? 0));
  for (const contract of holds ? needs.filter(({ fromBlock }) => fromBlock <= to) : []) {
    const lacking = contract.addresses.find((address) => !isKept(address, contract.fromBlock));
    if (!lacking && (!contract.factory || isCovered(contract))) continue;
    const blocks = rangeText({ from, to: lake.plan.held.find((span) => contains(span, from))!.to });
    const isConfigured =
      !lacking || contracts.ownersOf({ address: lacking, block_number: Number.MAX_SAFE_INTEGER }).length > 0;
    const how = isConfigured ? `, with a from_block of at most ${from} in its entry` : ` --contract ${lacking}`;
    throw new UsageError(
      `${lake.storage.location} is scoped, and lacks the logs of ${lacking ?? contract.name} from block ${from} on. Run varve backfill --blocks ${blocks}${how}`,
    );
  }
}

/** The lake's blocks from `first` on, as far as it has them without a gap, each followed by word that it is safe. */
export async function* lakeEvents(
  history: History,
  first: number,
  signal: AbortSignal,
  before = Number.POSITIVE_INFINITY,
): AsyncGenerator<CursorEvent> {
  const { lake, selections } = history;
  let next = first;
  while (next < before) {
    const found = locate(lake.plan, next);
    if (!found) return;
    const { piece } = found.segment;
    checkScope(history, piece, next);
    // A scoped piece is read to its end, since only there is a hash sure to be known.
    const to = piece.holds ? found.segment.to : Math.min(found.segment.to, before - 1);
    try {
      for await (const block of readBlocks(lake, { piece, from: next, to }, selections)) {
        signal.throwIfAborted();
        const cursor = { number: block.header.block_number, hash: block.header.block_hash };
        yield { kind: "block", block, cursor };
        yield { kind: "safe", block: cursor, cursor };
        next = cursor.number + 1;
      }
    } catch (error) {
      signal.throwIfAborted();
      // A writer may have merged the slice away.
      if (isDeepStrictEqual(locate((await lake.refresh()).plan, next)?.segment.piece, piece)) throw error;
      continue;
    }
    const end = { number: to, hash: piece.hash };
    if (next <= to && to === piece.to) yield { kind: "safe", block: end, cursor: end };
    next = to + 1;
  }
}
