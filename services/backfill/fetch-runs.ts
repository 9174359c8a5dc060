import type { ChainNode } from "../../lib/chain/node.ts";
import type { Delimiter } from "../../lib/chain/presets.ts";
import { pack, type Run } from "../../lib/lake/runs.ts";

export interface Fetched {
  runs: Run[];
  /** Of the node's replies. */
  bytes: number;
}

export async function fetchRuns(node: ChainNode, grid: readonly Delimiter[], numbers: number[]): Promise<Fetched> {
  const { blocks, bytes } = await node.blocks(numbers);
  return { runs: pack(blocks.splice(0), grid, node.rules.traces ?? false), bytes };
}
