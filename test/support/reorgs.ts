// A live chain for the tests of what serves applications, and what they should see of it.
import { type Chain, TRANSFER } from "./chain.ts";

export const hashesOf = (chain: Chain, from = 0): string[] => chain.blocks.slice(from).map(({ block }) => block.hash);

export const logsOf = (chain: Chain) => chain.blocks.flatMap(({ receipts }) => receipts.flatMap(({ logs }) => logs));

export const erc20Logs = (chain: Chain) =>
  logsOf(chain).filter(({ topics }) => topics[0] === TRANSFER && topics.length === 3);

/**
 * Adds 9 blocks through a longer, a shorter and a returning branch, with finality 8 blocks behind. `reached` waits
 * until a reader has the chain's head, so that each branch is seen.
 */
export async function playReorgs(chain: Chain, reached: () => Promise<unknown>) {
  let displaced = chain.blocks.slice(0, 0);
  const steps = [
    () => chain.mine(5),
    () => chain.reorg(2, 3),
    () => chain.reorg(3, 1),
    () => chain.mine(3),
    () => (displaced = chain.reorg(2, 2)),
    () => chain.restore(displaced) && chain.mine(2),
  ];
  for (const step of steps) {
    step();
    chain.finalized = Math.max(chain.finalized, chain.head - 8);
    await reached();
  }
}
