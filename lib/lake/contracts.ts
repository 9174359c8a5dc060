import type { Block, LogRow } from "../../schemas/raw.ts";
import { compileEvent } from "../abi/decode.ts";
import type { RawLog } from "../abi/event.ts";
import { digest } from "../digest.ts";
import { memoized } from "../memoized.ts";
import type { Child, Children } from "./children.ts";
import type { Contract, Factory } from "./records.ts";

type Logged = Pick<LogRow, "address" | "block_number">;

export interface KnownFactory extends Factory {
  key: string;
  fromBlock: number;
}

export const factoryKey = memoized(({ factory, fromBlock }: Contract): string => digest([factory, fromBlock]));

/** Names a contract by what decides which logs are its own: not by its name or ABI. */
export const contractKey = memoized((contract: Contract): string => digest([contract.addresses, factoryKey(contract)]));

const NONE: readonly Contract[] = [];

/** Which configured contracts a log belongs to: what scope, decoders and names go by. */
export class Contracts {
  readonly all: readonly Contract[];
  readonly factories: KnownFactory[] = [];
  readonly #children: Pick<Children, "createdAt">;
  readonly #byAddress = new Map<string, Contract[]>();
  readonly #byFactory = new Map<string, Contract[]>();
  readonly #readers = new Map<string, { factory: KnownFactory; read: ReturnType<typeof compileEvent> }[]>();

  constructor(all: readonly Contract[], children: Pick<Children, "createdAt">) {
    const add = <Item>(lists: Map<string, Item[]>, key: string, item: Item): unknown =>
      lists.get(key)?.push(item) ?? lists.set(key, [item]);
    this.all = all;
    this.#children = children;
    for (const contract of all) {
      for (const address of contract.addresses) add(this.#byAddress, address, contract);
      if (!contract.factory) continue;
      const factory = { ...contract.factory, key: factoryKey(contract), fromBlock: contract.fromBlock };
      const read = compileEvent(factory.event);
      this.factories.push(factory);
      add(this.#byFactory, factory.key, contract);
      for (const address of factory.addresses) add(this.#readers, address, { factory, read });
    }
  }

  /** An address has several when it is listed under a name and is also a factory's child. */
  ownersOf({ address, block_number }: Logged): readonly Contract[] {
    let owners = this.#byAddress.get(address)?.filter(({ fromBlock }) => fromBlock <= block_number) ?? NONE;
    for (const [factory, parents] of this.#byFactory) {
      if ((this.#children.createdAt(factory, address) ?? Number.POSITIVE_INFINITY) <= block_number)
        owners = owners.length > 0 ? [...new Set([...owners, ...parents])] : parents;
    }
    return owners;
  }

  /** Whether a scoped lake keeps a log: that of a contract, or of a factory itself. */
  keeps(log: Logged): boolean {
    const isFactory = this.#readers.get(log.address)?.some(({ factory }) => factory.fromBlock <= log.block_number);
    return isFactory || this.ownersOf(log).length > 0;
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
    const found: Child[] = [];
    for (const log of this.#readers.size > 0 ? logs : []) {
      for (const { factory, read } of this.#readers.get(log.address) ?? []) {
        const address = log.block_number >= factory.fromBlock && (read(log)?.[factory.parameter] as string | undefined);
        if (address) found.push({ factory: factory.key, address, block: log.block_number });
      }
    }
    return found;
  }
}

/** A contract's addresses up to a block, its children included, each with the block from which it counts. */
export function* addressesOf(contract: Contract, children: Children, through: number): Generator<[string, number]> {
  if (contract.fromBlock > through) return;
  const listed = new Set(contract.addresses);
  for (const address of listed) yield [address, contract.fromBlock];
  for (const child of contract.factory ? children.created(factoryKey(contract)) : [])
    if (child[1] <= through && !listed.has(child[0])) yield child;
}

export const countAddresses = (contract: Contract, children: Children, through: number): number =>
  contract.addresses.length + (contract.factory ? children.count(factoryKey(contract), through) : 0);
