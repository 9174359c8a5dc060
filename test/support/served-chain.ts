// A small final chain behind a node, and what a lake must hold of it.
import { Chain, type ChainOptions } from "./chain.ts";
import { atEnd } from "./cli.ts";
import { serve } from "./node.ts";

export async function servedChain(blocks: number, options: ChainOptions = {}) {
  const node = await serve(new Chain({ blocksPerDay: 10, ...options }).mine(blocks).finalize());
  atEnd(node.close);
  return node;
}

/** One row for each chain. */
export const CONTENTS = `SELECT chain_id, hashes, logs
  FROM (SELECT chain_id, string_agg(block_hash, ' ' ORDER BY block_number) hashes FROM raw_blocks GROUP BY 1)
  JOIN (SELECT chain_id, count(*) logs FROM raw_logs GROUP BY 1) USING (chain_id) ORDER BY 1`;

/** The row of `CONTENTS` for a lake that holds each block through `last` once. */
export function contentsOf(chain: Chain, last: number) {
  const blocks = chain.blocks.slice(0, last + 1);
  return {
    chain_id: chain.chainId,
    hashes: blocks.map(({ block }) => block.hash).join(" "),
    logs: blocks.flatMap(({ receipts }) => receipts.flatMap(({ logs }) => logs)).length,
  };
}
