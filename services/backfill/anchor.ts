import { LINKS_FOR_CERTAINTY } from "../../lib/chain/events.ts";
import type { BlockRef, ChainNode, Header } from "../../lib/chain/node.ts";
import { BrokenLinkError } from "../../lib/lake/store.ts";
import { numbersIn } from "../../lib/spans.ts";

/** Two answers for one block's hash. Either may be absent. */
export function checkLink(number: number, hash: string | undefined, other: string | undefined): void {
  if (hash === undefined || other === undefined || hash === other) return;
  throw new BrokenLinkError(
    `The node gives block ${number} as ${hash}, and also as ${other}: its backends are on different forks. Use another node with --rpc.`,
  );
}

/** Finality attaches to a hash. Near the safe block a backend may still be on a fork, so blocks there must link to it. */
export class Anchor {
  readonly #node: ChainNode;
  /** From the safe block down, as far as was needed. */
  readonly #chain: Header[];

  constructor(node: ChainNode, safe: Header) {
    this.#node = node;
    this.#chain = [safe];
  }

  isNear(number: number): boolean {
    return number > this.#chain[0]!.number - LINKS_FOR_CERTAINTY;
  }

  async check({ number, hash }: BlockRef): Promise<void> {
    const chain = this.#chain;
    if (!this.isNear(number)) return;
    const lacking = [...numbersIn([{ from: number + 1, to: chain.at(-1)!.number - 1 }])].reverse();
    for (const header of await this.#node.findAll(lacking)) {
      // A node that holds only some blocks cannot link them.
      if (!header) return;
      checkLink(header.number, header.hash, chain.at(-1)!.parentHash);
      chain.push(header);
    }
    const depth = chain[0]!.number - number;
    checkLink(number, hash, chain[depth]?.hash ?? chain[depth - 1]!.parentHash);
  }
}
