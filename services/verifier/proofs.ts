import { familyOf } from "../../lib/chain/extract.ts";
import type { Check } from "../../lib/chain/presets.ts";
import { awaitsSettlement, hasReceiptsOf, prove } from "../../lib/chain/proofs.ts";
import { settlerOf } from "../../lib/chain/settlement.ts";
import { messageOf } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { wholeOf } from "../../lib/lake/cover.ts";
import { readBlocks } from "../../lib/lake/read.ts";
import type { Piece } from "../../lib/lake/records.ts";
import { type Block, rawBlocks, rawLogs, rawTransactions } from "../../schemas/raw.ts";

/** A scoped block keeps only some of its rows, so its roots cannot be made again. */
const SCOPED_CHECKS: Check[] = ["header_hash", "transaction_hashes", "withdrawals_root"];

/** Takes consecutive blocks, and says whether each one's root is right for those that it settles, if it has had them all. */
function settlements(): (block: Block) => boolean {
  let unsettled: Block[] = [];
  let before: number | undefined;
  return (block) => {
    const { through, root } = settlerOf(block);
    const settled = unsettled.filter(({ header }) => header.block_number <= through);
    const isWhole = settled.length > 0 && settled[0]!.header.block_number - 1 === before;
    [unsettled, before] = [[...unsettled.slice(settled.length), block], through];
    return !isWhole || hasReceiptsOf(root, settled);
  };
}

/** Proves a piece's stored rows again. Resolves to what is wrong with the first block that fails. */
export async function checkProofs(lake: ChainLake, piece: Piece, onBlock: () => void): Promise<string | undefined> {
  const family = familyOf({ chainId: lake.chainId, ...lake.settings.rules });
  const settles = settlements();
  let previous = { number: piece.from - 1, hash: piece.parentHash };
  for await (const block of readBlocks(lake, wholeOf(piece), {
    blocks: rawBlocks,
    transactions: rawTransactions,
    logs: rawLogs,
  })) {
    const { block_number: number, block_hash: hash, parent_hash, transaction_count, log_count } = block.header;
    const isNext = number === previous.number + 1;
    if (isNext ? parent_hash !== previous.hash : !piece.holds)
      return `block ${number} does not follow block ${previous.number}`;
    if (!piece.holds && (block.transactions.length !== transaction_count || block.logs.length !== log_count)) {
      return `block ${number} has other rows than it counts`;
    }
    try {
      prove(
        block,
        family,
        (JSON.parse(block.header.checks) as Check[]).filter((check) => !piece.holds || SCOPED_CHECKS.includes(check)),
      );
    } catch (error) {
      return `block ${number} fails its proof: ${messageOf(error)}`;
    }
    if (!piece.holds && awaitsSettlement(block.header) && !settles(block))
      return `block ${number} has another receipts root than the blocks that it settles`;
    previous = { number, hash };
    onBlock();
  }
  return piece.holds || previous.hash === piece.hash
    ? undefined
    : `blocks ${piece.from} to ${piece.to} do not end in their recorded hash`;
}
