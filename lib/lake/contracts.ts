import type { Block, LogRow } from "../../schemas/raw.ts";
import { compileEvent } from "../abi/decode.ts";
import type { RawLog } from "../abi/event.ts";
import { digest } from "../digest.ts";
import { intersect, union } from "../spans.ts";
import type { Children, Contract, Factory } from "./records.ts";

export interface Child {
  /** The key of its factory in `Children`. */
  factory: string;
  address: string;
  block: number;
}

/** A configured contract with each of its addresses, children included, and the block from which that counts. */
export interface Member {
  contract: Contract;
  since: Map<string, number>;
}

export interface KnownFactory extends Factory {
  key: string;
  fromBlock: number;
}

/** The configured contracts and the children found so far: what scope, decoders and names go by. */
export class Contracts {
  readonly members: Member[];
  readonly factories: KnownFactory[] = [];
  readonly #births = new Map<Contract, number[]>();
  readonly #fingerprints = new Map<Contract, string>();
  readonly #readers = new Map<KnownFactory, ReturnType<typeof compileEvent>>();
  /** Every address whose logs a scoped lake keeps, the factories' own included. */
  readonly #kept = new Map<string, number>();

  constructor(contracts: readonly Contract[], children: Children = {}) {
    this.members = contracts.map((contract) => {
      const { addresses, fromBlock, factory } = contract;
      const key = digest([factory, fromBlock]);
      const created = (factory && children[key]?.created) ?? {};
      if (factory) this.factories.push({ ...factory, key, fromBlock });
      this.#births.set(
        contract,
        Object.values(created).sort((a, b) => a - b),
      );
      this.#fingerprints.set(contract, digest([addresses, key]));
      const since = new Map([...Object.entries(created), ...addresses.map((address) => [address, fromBlock] as const)]);
      for (const [address, block] of [...since, ...(factory?.addresses ?? []).map((at) => [at, fromBlock] as const)]) {
        this.#kept.set(address, Math.min(block, this.#kept.get(address) ?? block));
      }
      return { contract, since };
    });
    for (const factory of this.factories) this.#readers.set(factory, compileEvent(factory.event));
  }

  /** Names a contract's addresses up to a block. Children are only ever added, so their number tells them apart. */
  fingerprint(contract: Contract, through: number): string {
    const births = this.#births.get(contract)!;
    let [low, high] = [0, births.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (births[middle]! <= through) low = middle + 1;
      else high = middle;
    }
    return `${this.#fingerprints.get(contract)}+${low}`;
  }

  /** The contracts that have begun by a block. */
  active(through: number): Member[] {
    return this.members.filter(({ contract }) => contract.fromBlock <= through);
  }

  /** What a scoped piece that ends at `through` must hold. */
  holds(through: number): string[] {
    return [...new Set(this.active(through).map(({ contract }) => this.fingerprint(contract, through)))].sort();
  }

  keeps(log: Pick<LogRow, "address" | "block_number">): boolean {
    return (this.#kept.get(log.address) ?? Number.POSITIVE_INFINITY) <= log.block_number;
  }

  /** The contracts' logs, with the transactions that hold them and their traces. Nothing, when there is no such log. */
  narrow(block: Block): Block | undefined {
    const logs = block.logs.filter((log) => this.keeps(log));
    if (logs.length === 0) return undefined;
    const positions = new Set<number | null>(logs.map((log) => log.transaction_index));
    const isKept = (row: { transaction_index: number | null }): boolean => positions.has(row.transaction_index);
    return {
      header: block.header,
      logs,
      transactions: block.transactions.filter(isKept),
      traces: block.traces.filter(isKept),
    };
  }

  childrenIn(logs: readonly RawLog[]): Child[] {
    return [...this.#readers].flatMap(([factory, read]) =>
      logs.flatMap((log) => {
        const isOwn = log.block_number >= factory.fromBlock && factory.addresses.includes(log.address);
        const address = isOwn && (read(log)?.[factory.parameter] as string | undefined);
        return address ? { factory: factory.key, address, block: log.block_number } : [];
      }),
    );
  }
}

/** `children` with `found` added, or the same object when nothing is new. */
export function withChildren(children: Children, found: readonly Child[]): Children {
  const added = found.filter(
    ({ factory, address, block }) => block < (children[factory]?.created[address] ?? Number.POSITIVE_INFINITY),
  );
  if (added.length === 0) return children;
  const next = structuredClone(children);
  for (const { factory, address, block } of added) {
    next[factory] ??= { created: {}, scanned: [] };
    next[factory].created[address] = Math.min(block, next[factory].created[address] ?? block);
  }
  return next;
}

/** `children` as it was before any block above `number`. */
export function childrenThrough(children: Children, number: number): Children {
  const kept = Object.entries(children).map(([key, { created, scanned }]) => [
    key,
    {
      created: Object.fromEntries(Object.entries(created).filter(([, block]) => block <= number)),
      scanned: union(scanned.map((span) => intersect(span, { from: 0, to: number }))),
    },
  ]);
  return Object.fromEntries(kept);
}
