import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Contracts } from "../../lib/lake/contracts.ts";
import { startOf } from "../../lib/lake/history.ts";
import type { Session } from "../../lib/manifest/database.ts";
import { addToBalances, addTokens } from "../../lib/served/balances.ts";
import type { Block, LogRow } from "../../schemas/raw.ts";

interface Flow {
  change: bigint;
  /** The lowest that `change` stood at the end of a block before `block`. */
  dip: bigint;
  firstBlock: number;
  block: number;
}

const lower = (a: bigint, b: bigint): bigint => (a < b ? a : b);

/** What some blocks do to the balances. `lastGap` is the last block that the tier has passed over, or -1. */
export class Flows {
  readonly #lake: ChainLake;
  readonly #contracts: Contracts;
  /** By holder and contract, joined. */
  readonly #flows = new Map<string, Flow>();
  readonly #tokens = new Map<string, [string, number, boolean]>();

  constructor(lake: ChainLake, contracts: Contracts) {
    this.#lake = lake;
    this.#contracts = contracts;
  }

  get size(): number {
    return this.#flows.size + this.#tokens.size;
  }

  #isKept(log: Pick<LogRow, "address" | "block_number">): boolean {
    return this.#lake.settings.scope === "all" || this.#contracts.ownersOf(log).length > 0;
  }

  #hasStart(log: LogRow, lastGap: number): boolean {
    const { address, block_number } = log;
    const isScoped = this.#lake.settings.scope === "contracts";
    if (!isScoped && lastGap < 0) return true;
    return this.#contracts
      .ownersOf({ address, block_number: isScoped ? block_number : Number.MAX_SAFE_INTEGER })
      .some((owner) => {
        const since = this.#contracts.since(owner, address);
        const claimed = startOf(this.#lake, owner, address, since);
        // A start that lies after the token's first transfer is none.
        const start = claimed <= block_number ? claimed : 0;
        return start > lastGap && (!isScoped || since <= start);
      });
  }

  /** A token that is created under the projector's eyes has its start, whatever came before. */
  addCreations({ header: { block_number }, transactions, traces }: Block, lastGap: number): void {
    if (lastGap < 0 && this.#lake.settings.scope === "all") return;
    const created = [
      ...transactions.map(({ contract_address, status }) => status !== 0 && contract_address),
      ...traces.map(({ trace_type, status, to_addr }) => trace_type === "create" && status !== 0 && to_addr),
    ];
    for (const address of created) {
      if (address && !this.#tokens.has(address) && this.#isKept({ address, block_number }))
        this.#tokens.set(address, [address, block_number, block_number > lastGap]);
    }
  }

  move(log: LogRow, holder: string, amount: bigint, lastGap: number): void {
    const { address, block_number: block } = log;
    if (!this.#tokens.has(address)) this.#tokens.set(address, [address, block, this.#hasStart(log, lastGap)]);
    const flow = this.#flows.get(holder + address);
    if (!flow) return void this.#flows.set(holder + address, { change: amount, dip: 0n, firstBlock: block, block });
    if (flow.block !== block) flow.dip = lower(flow.change, flow.dip);
    flow.change += amount;
    flow.block = block;
  }

  async write(session: Session): Promise<void> {
    const { chainId } = this.#lake;
    if (this.#tokens.size > 0) await addTokens(session, chainId, [...this.#tokens.values()]);
    if (this.#flows.size === 0) return;
    // In the index's order, so that neighbouring rows share pages.
    const rows = Array.from(
      this.#flows,
      ([key, { change, dip, firstBlock }]) => `${key} ${change} ${lower(change, dip)} ${firstBlock}`,
    ).sort();
    const changes = `SELECT left(row, 42) COLLATE "C", substr(row, 43, 42) COLLATE "C", split_part(row, ' ', 2)::numeric,
      split_part(row, ' ', 3)::numeric, split_part(row, ' ', 4)::bigint FROM string_to_table($2, ',') AS row`;
    await addToBalances(session, chainId, changes, [rows.join()]);
  }
}
