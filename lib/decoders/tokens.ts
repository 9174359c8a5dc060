import type { RawLog } from "../abi/event.ts";
import type { Traits } from "../abi/transfers.ts";
import { presetOf } from "../chain/presets.ts";
import type { Contracts } from "../lake/contracts.ts";
import type { Contract } from "../lake/records.ts";

const WRAPPED_COIN: Traits = { isWrapper: true };

/** The tokens whose logs do not mean what their shape says: the chain's wrapped coin, and some configured ones. */
export class Tokens {
  readonly wrappedCoin?: string;
  readonly special: Contract[];
  readonly #contracts: Contracts;

  constructor(chainId: number, contracts: Contracts) {
    this.wrappedCoin = presetOf(chainId).wrappedCoin?.toLowerCase();
    this.#contracts = contracts;
    this.special = contracts.all.filter(({ isWrapper, standard }) => isWrapper || standard);
  }

  /** A contract's `from_block` limits its own tables. What kind of token it is holds in every block. */
  readonly traitsOf = ({ address, block_number }: RawLog): Traits | undefined => {
    if (address === this.wrappedCoin) return WRAPPED_COIN;
    if (this.special.length === 0) return undefined;
    const owners = [...this.#contracts.listing(address), ...this.#contracts.ownersOf({ address, block_number })];
    return owners.find(({ isWrapper, standard }) => isWrapper || standard);
  };
}
