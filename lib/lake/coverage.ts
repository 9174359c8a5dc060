import { groupBy } from "../groups.ts";
import { contains, type Span, sizeOf, subtract } from "../spans.ts";
import type { Children } from "./children.ts";
import { contractKey, factoryKey } from "./contracts.ts";
import type { Contract, Settings } from "./records.ts";

const STILL_LISTED = Number.MAX_SAFE_INTEGER;

type Listing = Pick<Settings, "revision" | "listed">;

/** The settings' record of who was listed when, once `contracts` are the ones. */
export function revised({ revision, listed }: Listing, contracts: readonly Contract[]): Listing {
  const keys = new Set(contracts.filter(({ factory }) => !factory).map(contractKey));
  const isListed = (key: string): boolean => listed[key]?.at(-1)?.to === STILL_LISTED;
  const changed = [...new Set([...Object.keys(listed), ...keys])].filter((key) => keys.has(key) !== isListed(key));
  if (changed.length === 0) return { revision, listed };
  // By the clock, so that no number is used again even if the settings are lost.
  const next = { revision: Math.max(revision + 1, Date.now()), listed: { ...listed } };
  for (const key of changed) {
    const spans = listed[key] ?? [];
    next.listed[key] = keys.has(key)
      ? [...spans, { from: next.revision, to: STILL_LISTED }]
      : spans.with(-1, { from: spans.at(-1)!.from, to: revision });
  }
  return next;
}

const revisionIn = ([first]: readonly string[]): number => (first?.startsWith("@") ? Number(first.slice(1)) : 0);

/**
 * Says which contracts a piece was made for, in a list that does not grow with their number: `@<revision>` for all that
 * the settings then listed, and a fingerprint for each other one.
 */
export class Coverage {
  readonly #settings: Settings;
  readonly #children: Children;
  readonly #unlisted = new Map<number, Contract[]>();
  readonly #hasRemoved = new Map<number, boolean>();
  readonly #factories: Contract[];
  #byKey?: Map<string, Contract[]>;

  constructor(settings: Settings, children: Children) {
    this.#settings = settings;
    this.#children = children;
    this.#factories = settings.contracts.filter(({ factory }) => factory);
  }

  /** Names a contract's addresses up to a block. */
  fingerprint(contract: Contract, through: number): string {
    return `${contractKey(contract)}+${contract.factory ? this.#children.count(factoryKey(contract), through) : 0}`;
  }

  /** The number of children up to a block. While it stands, so does every fingerprint. */
  childCount(through: number): number {
    let count = 0;
    for (const factory of this.#factories) count += this.#children.count(factoryKey(factory), through);
    return count;
  }

  /** The blocks up to `through` in which nobody has looked for a factory's children. */
  gapsOf(contract: Contract, through: number): Span[] {
    return subtract({ from: contract.fromBlock, to: through }, this.#children.scanned(factoryKey(contract)));
  }

  /** The factories that have such blocks. */
  unscanned(through: number): Contract[] {
    return this.#factories.filter((contract) => this.gapsOf(contract, through).length > 0);
  }

  /** Changes whenever what is known of the children up to a block does. */
  childState(through: number): string {
    const gaps = this.#factories.map((contract) => sizeOf(this.gapsOf(contract, through)));
    return gaps.length > 0 ? `${this.childCount(through)} ${gaps}` : "";
  }

  withKey(key: string): Contract[] {
    this.#byKey ??= groupBy(this.#settings.contracts, contractKey);
    return this.#byKey.get(key) ?? [];
  }

  #wasListed(contract: Contract, revision: number): boolean {
    if (contract.factory || revision === 0) return false;
    const { revision: present, listed } = this.#settings;
    return revision === present || (listed[contractKey(contract)] ?? []).some((span) => contains(span, revision));
  }

  #unlistedAt(revision: number): Contract[] {
    if (!this.#unlisted.has(revision))
      this.#unlisted.set(
        revision,
        this.#settings.contracts.filter((contract) => !this.#wasListed(contract, revision)),
      );
    return this.#unlisted.get(revision)!;
  }

  /** The list for a piece that is made now, and ends at `through`. */
  present(through: number): string[] {
    const { revision } = this.#settings;
    const others = this.#unlistedAt(revision).filter(({ fromBlock }) => fromBlock <= through);
    return [`@${revision}`, ...others.map((contract) => this.fingerprint(contract, through))];
  }

  covers(list: readonly string[], contract: Contract, through: number): boolean {
    if (contract.fromBlock > through || this.#wasListed(contract, revisionIn(list))) return true;
    return list.length > 0 && list.includes(this.fingerprint(contract, through));
  }

  /** The contracts that have begun by `through`, and that a piece was not made for. */
  *lacking(list: readonly string[], through: number): Generator<Contract> {
    for (const contract of this.#unlistedAt(revisionIn(list)))
      if (!this.covers(list, contract, through)) yield contract;
  }

  /** Whether a piece was made for a contract that has since been removed. */
  hasRemoved(list: readonly string[]): boolean {
    const revision = revisionIn(list);
    const isGone = (key: string): boolean => this.withKey(key).length === 0;
    if (!this.#hasRemoved.has(revision)) {
      const listed = revision === this.#settings.revision ? [] : Object.entries(this.#settings.listed);
      this.#hasRemoved.set(
        revision,
        listed.some(([key, spans]) => spans.some((span) => contains(span, revision)) && isGone(key)),
      );
    }
    return this.#hasRemoved.get(revision)! || list.some((each) => each.includes("+") && isGone(each.split("+")[0]!));
  }
}
