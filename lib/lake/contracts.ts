import type { Block, LogRow } from "../../schemas/raw.ts";
import { compileEvent } from "../abi/decode.ts";
import { countTopics, type RawLog, topicCount } from "../abi/event.ts";
import { digest } from "../digest.ts";
import { UsageError } from "../errors.ts";
import { addTo } from "../groups.ts";
import { memoized } from "../memoized.ts";
import type { Child, Children } from "./children.ts";
import type { Birth, Contract } from "./records.ts";

type Logged = Pick<LogRow, "address" | "block_number">;

export interface KnownFactory {
  key: string;
  births: Birth[];
  contract: Contract;
}

interface Reader extends Birth {
  contract: Contract;
  read: ReturnType<typeof compileEvent>;
}

export const birthsOf = ({ factory }: Contract): Birth[] => (factory ? [factory, ...(factory.more ?? [])] : []);

export const hasTables = ({ abis, factory }: Contract): boolean => abis.length > 0 || factory !== undefined;

/** The addresses that a path leads to. */
function addressesAt(value: unknown, path: readonly (string | number)[]): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => addressesAt(item, path));
  return path.length > 0 ? addressesAt((value as Record<string, unknown>)[path[0]!], path.slice(1)) : [value as string];
}

export const factoryKey = memoized(({ factory, fromBlock }: Contract): string => digest([factory, fromBlock]));

/** Names a contract by what decides which logs are its own: not by its name or ABI. */
export const contractKey = memoized((contract: Contract): string => digest([contract.addresses, factoryKey(contract)]));

const NONE: readonly Contract[] = [];

/** Which configured contracts a log belongs to: what scope, decoders and names go by. */
export class Contracts {
  readonly all: readonly Contract[];
  /** Each after those whose children emit its events. */
  readonly factories: KnownFactory[] = [];
  readonly #children: Pick<Children, "createdAt">;
  readonly #byAddress = new Map<string, Contract[]>();
  readonly #byFactory = new Map<string, Contract[]>();
  /** Each factory's own address, with the first block from which it counts. */
  readonly #emitters = new Map<string, number>();
  readonly #byTopic0 = new Map<string | null, Reader[]>();

  constructor(all: readonly Contract[], children: Pick<Children, "createdAt">) {
    this.all = all;
    this.#children = children;
    for (const contract of all) {
      for (const address of contract.addresses) addTo(this.#byAddress, address, contract);
      if (contract.factory) addTo(this.#byFactory, factoryKey(contract), contract);
      for (const birth of birthsOf(contract)) {
        addTo(this.#byTopic0, birth.event.topic0, { ...birth, contract, read: compileEvent(birth.event) });
        for (const address of birth.addresses)
          this.#emitters.set(address, Math.min(contract.fromBlock, this.#emitters.get(address) ?? contract.fromBlock));
      }
    }
    const visit = (key: string): void => {
      const [contract] = this.#byFactory.get(key) ?? [];
      if (!contract || this.factories.some((known) => known.key === key)) return;
      for (const { parents = [] } of birthsOf(contract)) parents.forEach(visit);
      this.factories.push({ key, births: birthsOf(contract), contract });
    };
    for (const key of this.#byFactory.keys()) visit(key);
  }

  /** The contracts that list an address, from whatever block. */
  listing(address: string): readonly Contract[] {
    return this.#byAddress.get(address) ?? NONE;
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

  /** The block from which one of a contract's addresses counts. */
  since(contract: Contract, address: string): number {
    return contract.addresses.includes(address)
      ? contract.fromBlock
      : this.#children.createdAt(factoryKey(contract), address)!;
  }

  /** Whether a scoped lake keeps a log: that of a contract, or of a factory itself. */
  keeps(log: Logged): boolean {
    return (
      (this.#emitters.get(log.address) ?? Number.POSITIVE_INFINITY) <= log.block_number || this.ownersOf(log).length > 0
    );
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

  /** The readers of the factories' events that a log may be. `found` has children that are not recorded yet. */
  #readersOf({ address, block_number, topic0 }: RawLog, found: readonly Child[] = []): Reader[] {
    const isChildOf = (parent: string): boolean =>
      (this.#children.createdAt(parent, address) ?? Number.POSITIVE_INFINITY) <= block_number ||
      found.some((child) => child.address === address && child.factory === parent);
    return (this.#byTopic0.get(topic0) ?? []).filter(
      ({ addresses, parents, contract }) =>
        contract.fromBlock <= block_number && (addresses.includes(address) || parents?.some(isChildOf)),
    );
  }

  /** The contracts whose children a log tells of. */
  creatorsOf(log: RawLog): readonly Contract[] {
    return this.#byTopic0.has(log.topic0) ? [...new Set(this.#readersOf(log).map(({ contract }) => contract))] : NONE;
  }

  #born(log: RawLog, found: readonly Child[], factory: string): Child[] {
    const readers = this.#readersOf(log, found).filter(({ contract }) => factoryKey(contract) === factory);
    const values = readers.map(({ read }) => read(log));
    if (readers.length > 0 && values.every((inputs) => inputs === undefined)) {
      const [{ contract, event }] = readers as [Reader];
      throw new UsageError(
        `${contract.name}: the log of ${log.address} in block ${log.block_number} is a ${event.name}, but does not decode as factory.event ` +
          `says. The log has ${countTopics(log) - 1} indexed parameters, and the event ${topicCount(event) - 1}. Copy the event from the contract's source, with each "indexed".`,
      );
    }
    const addresses = readers.flatMap(({ parameter, path = [] }, at) =>
      values[at] ? addressesAt(values[at][parameter], path) : [],
    );
    return addresses.map((address) => ({ factory, address, block: log.block_number }));
  }

  /** The children that the logs tell of. Throws if one has a factory's topic0 and does not decode, which would lose them. */
  childrenIn(logs: readonly RawLog[]): Child[] {
    const candidates = this.factories.length > 0 ? logs.filter(({ topic0 }) => this.#byTopic0.has(topic0)) : [];
    let found: Child[] = [];
    // One factory at a time, since a child may have children of its own before its birth is logged.
    for (const { key } of candidates.length > 0 ? this.factories : [])
      found = found.concat(candidates.flatMap((log) => this.#born(log, found, key)));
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
