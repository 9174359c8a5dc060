import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import * as proofs from "../lib/chain/proofs.ts";
import { ChainLake } from "../lib/lake/chain-lake.ts";
import * as covering from "../lib/lake/cover.ts";
import { Workshop } from "../lib/lake/workshop.ts";
import { LocalStorage } from "../lib/storage/local.ts";
import { EmittedChain } from "../services/follower/emitted-chain.ts";
import { simulate, totals } from "./simulation/simulate.ts";
import { atEnd, folder } from "./support/cli.ts";

const FIRST_SEED = Number(process.env.SEED ?? 0);
const SOAK_MS = 1000 * Number(process.env.SOAK_SECONDS ?? 0);
const SEEDS = process.env.SEED && !SOAK_MS ? 1 : 120;

const root = folder();
const workshop = new Workshop(join(root, "scratch"));
atEnd(() => workshop.close());

async function simulateSeeds(hasMore: (done: number) => boolean) {
  let done = 0;
  // Two at a time, since one mostly waits.
  const lane = async () => {
    while (hasMore(done)) {
      const seed = FIRST_SEED + done++;
      await simulate(seed, root, workshop).catch((error) => {
        done = Number.POSITIVE_INFINITY;
        throw Object.assign(error, { message: `Replay with SEED=${seed} npx vitest run simulation\n${error.message}` });
      });
    }
  };
  const failed = (await Promise.allSettled([lane(), lane()])).find(({ status }) => status === "rejected");
  if (failed) throw (failed as PromiseRejectedResult).reason;
}

test("the promises hold through reorgs, a misbehaving node, crashes, a full disk, two writers, new settings and rewinds", {
  timeout: SOAK_MS + 400_000,
}, async () => {
  const end = Date.now() + SOAK_MS;
  await simulateSeeds((done) => (SOAK_MS ? Number.isFinite(done) && Date.now() < end : done < SEEDS));
  process.stdout.write(`Simulated from seed ${FIRST_SEED}: ${JSON.stringify(totals)}; no row lost or doubled.\n`);
  expect(totals.rows).toBeGreaterThan(0);
});

describe.skipIf(process.env.SEED)("the simulation catches a planted bug", () => {
  afterEach(() => vi.restoreAllMocks());
  const { finalize, retractAbove } = EmittedChain.prototype;
  const { place, remove } = LocalStorage.prototype;
  const { commit } = ChainLake.prototype;

  const bugs: Record<string, () => unknown> = {
    "no proof": () => vi.spyOn(proofs, "prove").mockImplementation(() => {}),
    "a tombstone short": () =>
      vi.spyOn(EmittedChain.prototype, "retractAbove").mockImplementation(function (this: EmittedChain, ancestor) {
        const event = retractAbove.call(this, ancestor);
        return event.kind === "reorg" ? { ...event, orphans: event.orphans.slice(1) } : event;
      }),
    "the tip taken for safe": () =>
      vi.spyOn(EmittedChain.prototype, "finalize").mockImplementation(function (this: EmittedChain, number) {
        return finalize.call(this, number < 0 ? number : this.tip);
      }),
    "overlapping slices both read": () =>
      vi
        .spyOn(covering, "cover")
        .mockImplementation((pieces) => pieces.map(covering.wholeOf).sort((a, b) => a.from - b.from)),
    "staged files removed before the record is done": () =>
      vi.spyOn(LocalStorage.prototype, "place").mockImplementation(async function (
        this: LocalStorage,
        target,
        sources,
      ) {
        await place.call(this, target, sources);
        await remove.call(this, Object.values(sources));
      }),
    "a slice committed over the others": () =>
      vi.spyOn(ChainLake.prototype, "commit").mockImplementation(function (this: ChainLake, dt, change) {
        return commit.call(this, dt, (day) => {
          const next = change(day);
          return next && next.slices.length > 2 ? { ...next, slices: next.slices.slice(-1) } : next;
        });
      }),
  };

  test.each(Object.keys(bugs))("%s", async (name) => {
    bugs[name]!();
    await expect(simulateSeeds((done) => done < SEEDS)).rejects.toThrow(/SEED=\d+/);
  });
});
