import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { accounts, balanceOf, finalize, head, mine, mint, reorg, transfer } from "./steps.ts";

export * from "./steps.ts";

const DAY_S = 86_400;
const WHOLE_TOKEN = 10n ** 18n;
const MAX_ACTIONS_PER_BLOCK = 4;
/** Less than the lag of `safe` and `finalized`, so a reorg never touches a block that anvil has called either. */
const MAX_REORG_DEPTH = 3;
/** Long enough for a follower to have seen the blocks that are about to go. */
const PAUSE_BEFORE_REORG_MS = 300;

export interface Reorg {
  /** The first block that was replaced. */
  fromBlock: number;
  depth: number;
  /** How many Transfer logs went with the old branch; never 0. */
  droppedTransfers: number;
}

export interface TrafficOptions {
  days: number;
  blocksPerDay: number;
  seed?: number;
  onReorg?(reorg: Reorg): void;
}

/** Draws a whole number below `limit`. */
type Draw = (limit: number) => number;

/**
 * Plays days of token traffic in seconds, from the date of the head block on, with a reorg on every other day.
 * `lastBlock` is final, and lies on the day after the last busy one, so every busy date is whole once it is stored.
 */
export async function playTraffic(
  url: string,
  token: string,
  { days, blocksPerDay, seed = 1, onReorg }: TrafficOptions,
): Promise<{ lastBlock: number; reorgs: Reorg[] }> {
  const draw = seeded(seed);
  const everyone = await accounts(url);
  const { timestamp: start } = await head(url);
  const midnight = (day: number): number => (Math.floor(start / DAY_S) + day) * DAY_S;
  const reorgs: Reorg[] = [];

  for (let day = 0; day < days; day++) {
    const users = everyone.slice(0, Math.max(2, Math.ceil((everyone.length * (day + 1)) / days)));
    const dawn = Math.max(start, midnight(day));
    const gap = (midnight(day + 1) - dawn) / (blocksPerDay + 1);
    const reorgAfter = day % 2 === 0 ? Math.ceil(blocksPerDay / 2) : undefined;
    const transfersByBlock: number[] = [];

    for (let slot = 1; slot <= blocksPerDay; slot++) {
      transfersByBlock.push(await queueTransfers(url, token, users, draw));
      const number = await mine(url, 1, Math.floor(dawn + slot * gap));
      if (slot !== reorgAfter) continue;

      const depth = 1 + draw(Math.min(slot, MAX_REORG_DEPTH));
      await sleep(PAUSE_BEFORE_REORG_MS);
      await reorg(url, depth);
      const droppedTransfers = transfersByBlock.slice(-depth).reduce((sum, count) => sum + count);
      const done = { fromBlock: number - depth + 1, depth, droppedTransfers };
      reorgs.push(done);
      onReorg?.(done);
    }
  }
  await mine(url, 1, midnight(days));
  return { lastBlock: await finalize(url), reorgs };
}

/** Has a few users each pass on part of their tokens, or mint if they hold none. Returns how many did. */
async function queueTransfers(url: string, token: string, users: readonly string[], draw: Draw): Promise<number> {
  const pick = (): string => users[draw(users.length)]!;
  // Nobody spends twice in a block, so the balance in the last block is enough to go by and nothing reverts.
  const senders = new Set(Array.from({ length: 1 + draw(MAX_ACTIONS_PER_BLOCK) }, pick));
  for (const sender of senders) {
    const balance = await balanceOf(url, token, sender);
    if (balance === 0n) await mint(url, token, sender, BigInt(100 + draw(900)) * WHOLE_TOKEN);
    else await transfer(url, token, sender, pick(), (balance * BigInt(1 + draw(50))) / 100n);
  }
  return senders.size;
}

function seeded(seed: number): Draw {
  let draws = 0;
  return (limit) => createHash("sha256").update(`${seed}/${draws++}`).digest().readUInt32BE() % limit;
}
