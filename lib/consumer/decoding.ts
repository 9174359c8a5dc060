import type { Block, LogRow } from "../../schemas/raw.ts";
import { type EventTables, eventTables } from "../abi/tables.ts";
import { type Transfer, transfersOf } from "../abi/transfers.ts";
import { type Child, Contracts, childrenThrough, type Member, withChildren } from "../lake/contracts.ts";
import type { Children, Contract } from "../lake/records.ts";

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

/** The lake's decoders on blocks that may yet be retracted, so that a factory's children come and go with their blocks. */
export class LiveDecoder {
  contracts: Contracts;
  readonly #settings: readonly Contract[];
  readonly #tables: Map<Contract, EventTables>;
  #children: Children;

  constructor(contracts: readonly Contract[], children: Children = {}) {
    this.#settings = contracts;
    this.#children = children;
    this.contracts = new Contracts(contracts, children);
    this.#tables = new Map(contracts.map((contract) => [contract, eventTables(contract)]));
  }

  #use(children: Children): void {
    if (children !== this.#children) this.contracts = new Contracts(this.#settings, children);
    this.#children = children;
  }

  /** Call it for each block, before anything else. Gives the children that the block creates. */
  learn(block: Block): Child[] {
    const found = this.contracts.childrenIn(block.logs);
    this.#use(withChildren(this.#children, found));
    return found;
  }

  forgetAbove(number: number): void {
    this.#use(childrenThrough(this.#children, number));
  }

  membersOf(log: LogRow): Member[] {
    return this.contracts.members.filter(
      ({ since }) => (since.get(log.address) ?? Number.POSITIVE_INFINITY) <= log.block_number,
    );
  }

  transfers(log: LogRow): Transfer[] {
    const isWrapper = this.membersOf(log).some(({ contract }) => contract.isWrapper);
    return transfersOf(log, isWrapper) ?? [];
  }

  events(log: LogRow): DecodedLog[] {
    return this.membersOf(log).flatMap(({ contract }) => {
      const decoded = this.#tables.get(contract)!.decode(log);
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
