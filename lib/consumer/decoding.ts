import type { Block, LogRow } from "../../schemas/raw.ts";
import { eventTables } from "../abi/tables.ts";
import { type Transfer, transfersIn } from "../abi/transfers.ts";
import { Tokens } from "../decoders/tokens.ts";
import { type Child, Children } from "../lake/children.ts";
import { Contracts } from "../lake/contracts.ts";
import type { Contract } from "../lake/records.ts";
import { memoized } from "../memoized.ts";

export interface DecodedLog {
  /** The contract's configured name. */
  contract: string;
  /** The event's name, such as `Deposit`. */
  event: string;
  signature: string;
  /** By parameter, in snake_case. Integers wider than 48 bits are decimal text. */
  args: Record<string, unknown>;
  log: LogRow;
}

const tablesOf = memoized(eventTables);

/** The lake's decoders on blocks that may yet be retracted, so that a factory's children come and go with their blocks. */
export class LiveDecoder {
  readonly contracts: Contracts;
  readonly #tokens: Tokens;
  readonly #stored: Children;
  /** The children that the lake did not know, oldest first; and their blocks, by factory and address. */
  readonly #recent: Child[] = [];
  readonly #blocks = new Map<string, number>();

  constructor(chainId: number, contracts: readonly Contract[], stored = new Children()) {
    this.#stored = stored;
    this.contracts = new Contracts(contracts, { createdAt: (factory, address) => this.#createdAt(factory, address) });
    this.#tokens = new Tokens(chainId, this.contracts);
  }

  #createdAt(factory: string, address: string): number | undefined {
    return (
      (this.#blocks.size > 0 ? this.#blocks.get(factory + address) : undefined) ??
      this.#stored.createdAt(factory, address)
    );
  }

  /** Takes children in the order of their blocks. */
  add(children: readonly Child[]): void {
    for (const child of children) {
      if ((this.#createdAt(child.factory, child.address) ?? Number.POSITIVE_INFINITY) <= child.block) continue;
      this.#recent.push(child);
      this.#blocks.set(child.factory + child.address, child.block);
    }
  }

  /** Call it for each block, before anything else. Gives the children that the block creates. */
  learn(block: Block): Child[] {
    const found = this.contracts.childrenIn(block.logs);
    this.add(found);
    return found;
  }

  forgetAbove(number: number): void {
    while ((this.#recent.at(-1)?.block ?? number) > number) {
      const { factory, address } = this.#recent.pop()!;
      this.#blocks.delete(factory + address);
    }
  }

  /** For each of a block's logs. */
  transfers({ logs }: Block): Transfer[][] {
    return transfersIn(logs, this.#tokens.traitsOf).map((transfers) => transfers ?? []);
  }

  events(log: LogRow): DecodedLog[] {
    return this.contracts.ownersOf(log).flatMap((contract) => {
      const decoded = tablesOf(contract).decode(log);
      if (!decoded) return [];
      const given = Object.entries(decoded.values).filter(([, value]) => value !== null);
      const args = given.map(([name, value]) => [
        name,
        decoded.table.columns[name]!.kind === "json" ? JSON.parse(value as string) : value,
      ]);
      return {
        contract: contract.name,
        event: decoded.event.name,
        signature: decoded.event.signature,
        args: Object.fromEntries(args),
        log,
      };
    });
  }
}
