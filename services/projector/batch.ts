import { pipeline } from "node:stream/promises";
import { from as copyFrom } from "pg-copy-streams";
import { TRANSFER_TOPICS } from "../../lib/abi/transfers.ts";
import type { LiveDecoder } from "../../lib/consumer/decoding.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Selections } from "../../lib/lake/read.ts";
import type { Session } from "../../lib/manifest/database.ts";
import { addToBalances } from "../../lib/served/tier.ts";
import { literals } from "../../lib/sql.ts";
import { type Block, rawBlocks, rawLogs } from "../../schemas/raw.ts";

/** Larger batches save Postgres little, and keep it idle while the first is made. */
const MOST_BYTES = 4 * 2 ** 20;
const MOST_BALANCES = 100_000;
const NULL = "\\N";

/** Postgres cannot hold a NUL, so its picture stands in. COPY's text format reads a backslash as an escape. */
const jsonCell = (value: unknown): string =>
  JSON.stringify(value, (_, item) => (typeof item === "string" ? item.replaceAll("\0", "␀") : item)).replaceAll(
    "\\",
    "\\\\",
  );

/** What a batch needs of the lake. With no contract configured, only transfers matter among the logs. */
export function selectionsFor({ settings }: ChainLake): Selections {
  const { block_hash, block_timestamp, ...columns } = rawLogs.columns;
  const where = settings.contracts.length === 0 ? `topic0 IN (${literals(TRANSFER_TOPICS)})` : undefined;
  return { blocks: rawBlocks, logs: { columns, where } };
}

/** Blocks on their way into the served tier. */
export class Batch {
  readonly #chainId: number;
  /** By table: each block's lines, still without `is_final`, which a later event in the batch may settle. */
  readonly #lines = new Map<string, { number: number; lines: string[] }[]>();
  /** By holder and contract, joined. */
  readonly #changes = new Map<string, bigint>();
  #bytes = 0;

  constructor(chainId: number) {
    this.#chainId = chainId;
  }

  get isFull(): boolean {
    return this.#bytes >= MOST_BYTES || this.#changes.size >= MOST_BALANCES;
  }

  #put(table: string, number: number, lines: string[]): void {
    if (lines.length === 0) return;
    if (!this.#lines.has(table)) this.#lines.set(table, []);
    this.#lines.get(table)!.push({ number, lines });
    for (const line of lines) this.#bytes += line.length;
  }

  #move(key: string, amount: bigint): void {
    this.#changes.set(key, (this.#changes.get(key) ?? 0n) + amount);
  }

  /** A block that is outside the window moves balances and leaves no rows. */
  add(whole: Block, decoder: LiveDecoder, isScoped: boolean, isInWindow: boolean): void {
    const { header } = whole;
    const number = header.block_number;
    const start = `${this.#chainId}\t${number}`;
    this.#put("served_children", number, [
      ...new Set(decoder.learn(whole).map(({ factory, address }) => `${start}\t${factory}\t${address}`)),
    ]);
    const block = isScoped ? decoder.contracts.narrow(whole) : whole;
    if (!block) return;
    const time = new Date(header.block_timestamp * 1000).toISOString();
    const movesAll = decoder.contracts.all.length === 0;
    const [transfers, events]: [string[], string[]] = [[], []];
    for (const log of block.logs) {
      const { log_index, transaction_hash, address } = log;
      for (const { batch_index, standard, from_addr, to_addr, amount, token_id } of decoder.transfers(log)) {
        const moves = standard === "erc20" && (movesAll || decoder.contracts.ownersOf(log).length > 0);
        if (moves) this.#move(from_addr + address, -BigInt(amount!));
        if (moves) this.#move(to_addr + address, BigInt(amount!));
        const what = `${standard ?? NULL}\t${address}\t${from_addr}\t${to_addr}\t${amount ?? NULL}\t${token_id ?? NULL}\t${moves ? "t" : "f"}`;
        transfers.push(`${start}\t${log_index}\t${batch_index}\t${time}\t${transaction_hash}\t${what}`);
      }
      for (const { contract, event, signature, args } of isInWindow ? decoder.events(log) : []) {
        events.push(
          [start, log_index, contract, time, transaction_hash, address, event, signature, jsonCell(args)].join("\t"),
        );
      }
    }
    if (!isInWindow) return;
    const { block_hash, parent_hash, transaction_count, log_count, gas_used, base_fee_per_gas } = header;
    this.#put("served_blocks", number, [
      [start, block_hash, parent_hash, time, transaction_count, log_count, gas_used, base_fee_per_gas ?? NULL].join(
        "\t",
      ),
    ]);
    this.#put("served_transfers", number, transfers);
    this.#put("served_events", number, events);
  }

  async write(session: Session, safe: number): Promise<void> {
    for (const [table, blocks] of this.#lines) {
      const texts = blocks.map(({ number, lines }) => {
        const end = table === "served_children" ? "\n" : `\t${number <= safe ? "t" : "f"}\n`;
        return lines.join(end) + end;
      });
      await pipeline([texts.join("")], session.query(copyFrom(`COPY ${table} FROM STDIN`)));
    }
    if (this.#changes.size === 0) return;
    // In the index's order, so that neighbouring rows share pages.
    const rows = [...this.#changes].map(([key, change]) => key + change).sort();
    const changes =
      "SELECT left(row, 42), substr(row, 43, 42), substr(row, 85)::numeric FROM string_to_table($2, ',') AS row";
    await addToBalances(session, this.#chainId, changes, [rows.join()]);
  }
}
