import { partitionPoint } from "../search.ts";
import { intersect, type Span, union } from "../spans.ts";
import type { Documents } from "./documents.ts";
import type { ChildList } from "./records.ts";

const ADDRESS_LENGTH = 42;
/** A list with this many children takes no more, so a new child costs the same however many there are. */
const FULL_LIST = 1000;
export const MOST_AT_ONCE = 10_000;

export interface Child {
  /** The key of its factory. */
  factory: string;
  address: string;
  block: number;
}

/** `scanned` blocks hold no other child of those factories. */
export interface Scanned {
  factories: string[];
  span: Span;
}

type Entry = ChildList[string];

export const isChildList = (name: string): boolean => name.startsWith("children");
const listName = (position: number): string => (position ? `children-${position}` : "children");
const sizeOf = (list: ChildList = {}): number =>
  Object.values(list).reduce((sum, { blocks }) => sum + blocks.length, 0);

const continues = (entry: Entry | undefined, before: Entry): boolean =>
  entry?.addresses.startsWith(before.addresses) === true &&
  before.blocks.every((block, at) => block === entry.blocks[at]);

/** One factory's children. Each index is made when it is first needed, and then only added to. */
class Offspring {
  readonly #entries = new Map<string, Entry>();
  #created?: Map<string, number>;
  #births?: { blocks: number[]; isSorted: boolean };
  #scanned?: Span[];

  learn(name: string, entry: Entry | undefined): void {
    const before = this.#entries.get(name);
    if (entry) this.#entries.set(name, entry);
    else this.#entries.delete(name);
    this.#scanned = undefined;
    if (before && !continues(entry, before)) this.#created = this.#births = undefined;
    else if (entry) {
      this.#addCreated(entry, before?.blocks.length);
      this.#addBirths(entry, before?.blocks.length);
    }
  }

  #addCreated({ addresses, blocks }: Entry, first = 0): void {
    if (!this.#created) return;
    // Copied out of bytes, since a slice of the text would keep each superseded version of it alive.
    const bytes = Buffer.from(addresses, "latin1");
    for (let at = first; at < blocks.length; at++) {
      const address = bytes.toString("latin1", at * ADDRESS_LENGTH, (at + 1) * ADDRESS_LENGTH);
      if (blocks[at]! < (this.#created.get(address) ?? Number.POSITIVE_INFINITY))
        this.#created.set(address, blocks[at]!);
    }
  }

  #addBirths({ blocks }: Entry, first = 0): void {
    const births = this.#births;
    for (let at = first; births && at < blocks.length; at++) {
      births.isSorted &&= blocks[at]! >= (births.blocks.at(-1) ?? 0);
      births.blocks.push(blocks[at]!);
    }
  }

  get created(): Map<string, number> {
    if (!this.#created) {
      this.#created = new Map();
      for (const entry of this.#entries.values()) this.#addCreated(entry);
    }
    return this.#created;
  }

  count(through: number): number {
    if (!this.#births) {
      this.#births = { blocks: [], isSorted: true };
      for (const entry of this.#entries.values()) this.#addBirths(entry);
    }
    if (!this.#births.isSorted) this.#births.blocks.sort((a, b) => a - b);
    this.#births.isSorted = true;
    return partitionPoint(this.#births.blocks, (block) => block <= through);
  }

  get scanned(): Span[] {
    this.#scanned ??= union([...this.#entries.values()].flatMap(({ scanned }) => scanned));
    return this.#scanned;
  }
}

/** The factories' children that a lake knows. They stand in a series of records, of which only the last is added to. */
export class Children {
  readonly #factories = new Map<string, Offspring>();
  #lists = 0;

  #of(factory: string): Offspring {
    if (!this.#factories.has(factory)) this.#factories.set(factory, new Offspring());
    return this.#factories.get(factory)!;
  }

  learn(name: string, list: ChildList): void {
    this.#lists = Math.max(this.#lists, 1 + Number(name.split("-")[1] ?? 0));
    for (const factory of new Set([...this.#factories.keys(), ...Object.keys(list)]))
      this.#of(factory).learn(name, list[factory]);
  }

  /** The block that created each child. */
  created(factory: string): ReadonlyMap<string, number> {
    return this.#of(factory).created;
  }

  createdAt(factory: string, address: string): number | undefined {
    return this.created(factory).get(address);
  }

  /** Children are only ever added, so their number up to a block tells one state of knowledge from another. */
  count(factory: string, through: number): number {
    return this.#of(factory).count(through);
  }

  scanned(factory: string): Span[] {
    return this.#of(factory).scanned;
  }

  #isNew({ factory, address, block }: Child): boolean {
    return block < (this.createdAt(factory, address) ?? Number.POSITIVE_INFINITY);
  }

  /** Resolves to false if the last list was full after all. */
  async #append(documents: Documents, found: readonly Child[], scanned?: Scanned): Promise<boolean> {
    const last = Math.max(0, this.#lists - 1);
    const isFull = (list?: ChildList): boolean => sizeOf(list) >= FULL_LIST;
    let hasRoom = true;
    await documents.update<ChildList>(listName(last + Number(isFull(documents.get(listName(last))))), (current) => {
      hasRoom = !isFull(current);
      const added = found.filter((child) => this.#isNew(child));
      if (!hasRoom || (added.length === 0 && !scanned)) return undefined;
      const next = structuredClone(current ?? {});
      const entryOf = (factory: string): Entry => (next[factory] ??= { addresses: "", blocks: [], scanned: [] });
      for (const { factory, address, block } of added) {
        entryOf(factory).addresses += address;
        entryOf(factory).blocks.push(block);
      }
      for (const entry of scanned?.factories.map(entryOf) ?? [])
        entry.scanned = union([...entry.scanned, scanned!.span]);
      return next;
    });
    return hasRoom;
  }

  /** Stores those of `found` that are new, and last that the blocks were scanned. */
  async add(documents: Documents, found: readonly Child[], scanned?: Scanned): Promise<void> {
    // An event may name one child twice, and the first time counts.
    const seen = new Set<string>();
    const added = found
      .filter((child) => this.#isNew(child))
      .sort((a, b) => a.block - b.block)
      .filter(({ factory, address }) => !seen.has(factory + address) && seen.add(factory + address));
    if (added.length === 0 && !scanned) return;
    for (let at = 0; at === 0 || at < added.length; ) {
      const end = at + MOST_AT_ONCE;
      if (await this.#append(documents, added.slice(at, end), end >= added.length ? scanned : undefined)) at = end;
    }
  }

  /** Makes the lists what they were before any block above `number`. */
  async dropAbove(documents: Documents, number: number): Promise<void> {
    const through = ({ addresses, blocks, scanned }: Entry): Entry => ({
      addresses: blocks
        .map((block, at) => (block <= number ? addresses.slice(at * ADDRESS_LENGTH, (at + 1) * ADDRESS_LENGTH) : ""))
        .join(""),
      blocks: blocks.filter((block) => block <= number),
      scanned: union(scanned.map((span) => intersect(span, { from: 0, to: number }))),
    });
    const reachesAbove = ({ blocks, scanned }: Entry): boolean =>
      blocks.some((block) => block > number) || scanned.some(({ to }) => to > number);
    for (let position = 0; position < this.#lists; position++) {
      await documents.update<ChildList>(listName(position), (list = {}) =>
        Object.values(list).some(reachesAbove)
          ? Object.fromEntries(Object.entries(list).map(([factory, entry]) => [factory, through(entry)]))
          : undefined,
      );
    }
  }
}
