import { decodedTransfers } from "../../schemas/decoded.ts";
import type { Values } from "../catalog/values.ts";
import type { ChainLake } from "./chain-lake.ts";
import { addressesOf } from "./contracts.ts";
import { hasScope, isDecoded } from "./freshness.ts";
import { locate } from "./plan.ts";
import type { Contract, Day } from "./records.ts";

// A sum of transfers is a balance only if the lake has them all, from the token's start on. This is what the records
// can say of that; the rest is in the rows.

/**
 * A block before which an address has no log: by its birth from a factory, the user's word or the node's. Without any
 * of those, it is genesis.
 */
export function startOf(lake: ChainLake, contract: Contract, address: string, since: number): number {
  if (!contract.addresses.includes(address)) return since;
  const origin = lake.origins[address];
  return contract.deployedAt ?? (origin?.hasLogs === false ? origin.before : 0);
}

/** For each contract of a scoped lake, the block from which all that is stored has its logs. */
export function keptFrom({ catalog, plan, settings }: ChainLake): (contract: Contract, start: number) => number {
  if (settings.scope === "all") return () => 0;
  const lacking = new Map<Contract, number>();
  for (const { piece } of plan.filled.flatMap(({ segments }) => segments)) {
    if (!piece.holds || hasScope(piece, catalog)) continue;
    for (const contract of catalog.coverage.lacking(piece.holds, piece.to)) lacking.set(contract, piece.to + 1);
  }
  return (contract, since) => Math.max(since, lacking.get(contract) ?? 0);
}

export function* startRows(lake: ChainLake): Values {
  const kept = keptFrom(lake);
  for (const owner of lake.settings.contracts) {
    for (const [contract, from_block] of addressesOf(owner, lake.children, Number.MAX_SAFE_INTEGER)) {
      const start_block = startOf(lake, owner, contract, from_block);
      yield {
        chain_id: lake.chainId,
        name: owner.name,
        contract,
        from_block,
        start_block,
        kept_from: kept(owner, from_block),
      };
    }
  }
}

/**
 * `unbroken_from` is the first block of the decoded ones that lead to a date's end with no gap; null if its end is
 * missing. A date whose transfers the reader cannot see is a gap.
 */
export function* historyRows({ chainId, plan, catalog, settings }: ChainLake, isSeen: (day: Day) => boolean): Values {
  let [first, next] = [0, -1];
  for (const date of plan.dates) {
    if (date.segments.length > 0 && !isSeen(date.day)) continue;
    for (const { from, to, piece } of date.segments) {
      if (from !== next) first = from;
      if (!isDecoded(piece, decodedTransfers.name, catalog)) first = to + 1;
      next = to + 1;
    }
    // The lake's last date counts as far as it goes.
    const hasEnd = date.whole !== undefined || date === plan.filled.at(-1) || locate(plan, next) !== undefined;
    const to_block = date.segments.length > 0 ? next - 1 : (date.whole?.to ?? next - 1);
    const unbroken_from = hasEnd && to_block === next - 1 ? first : null;
    yield { chain_id: chainId, dt: date.dt, to_block, unbroken_from, is_scoped: settings.scope === "contracts" };
  }
}
