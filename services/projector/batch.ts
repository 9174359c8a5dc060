import { pipeline } from "node:stream/promises";
import { from as copyFrom } from "pg-copy-streams";
import { TRANSFER_TOPICS, WRAPPER_TOPICS } from "../../lib/abi/transfers.ts";
import type { LiveDecoder } from "../../lib/consumer/decoding.ts";
import { DECODER_COLUMNS } from "../../lib/decoders/decoder.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Selections } from "../../lib/lake/read.ts";
import type { Session } from "../../lib/manifest/database.ts";
import type { Balances } from "../../lib/served/tier.ts";
import { literals } from "../../lib/sql.ts";
import { type Block, rawBlocks, rawLogs } from "../../schemas/raw.ts";
import { Flows } from "./flows.ts";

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
  const where =
    settings.contracts.length === 0 ? `topic0 IN (${literals([...TRANSFER_TOPICS, ...WRAPPER_TOPICS])})` : undefined;
  return {
    blocks: rawBlocks,
    logs: { columns, where },
    transactions: { columns: DECODER_COLUMNS.transactions, where: "contract_address IS NOT NULL" },
    traces: { columns: DECODER_COLUMNS.traces, where: "trace_type = 'create'" },
  };
}

/** Blocks on their way into the served tier. */
export class Batch {
  readonly #lake: ChainLake;
  readonly #decoder: LiveDecoder;
  readonly #balances: Balances;
  /** By table: each block's lines, still without `is_final`, which a later event in the batch may settle. */
  readonly #lines = new Map<string, { number: number; lines: string[] }[]>();
  readonly #flows: Flows;
  #bytes = 0;

  constructor(lake: ChainLake, decoder: LiveDecoder, balances: Balances) {
    this.#lake = lake;
    this.#decoder = decoder;
    this.#balances = balances;
    this.#flows = new Flows(lake, decoder.contracts);
  }

  get isFull(): boolean {
    return this.#bytes >= MOST_BYTES || this.#flows.size >= MOST_BALANCES;
  }

  #put(table: string, number: number, lines: string[]): void {
    if (lines.length === 0) return;
    if (!this.#lines.has(table)) this.#lines.set(table, []);
    this.#lines.get(table)!.push({ number, lines });
    for (const line of lines) this.#bytes += line.length;
  }

  /** A block that is outside the window moves balances and leaves no rows. */
  add(whole: Block, isInWindow: boolean, lastGap: number): void {
    const [decoder, isScoped] = [this.#decoder, this.#lake.settings.scope === "contracts"];
    const { header } = whole;
    const number = header.block_number;
    const start = `${this.#lake.chainId}\t${number}`;
    this.#put("served_children", number, [
      ...new Set(decoder.learn(whole).map(({ factory, address }) => `${start}\t${factory}\t${address}`)),
    ]);
    const block = isScoped ? decoder.contracts.narrow(whole) : whole;
    if (!block) return;
    const time = new Date(header.block_timestamp * 1000).toISOString();
    const movesAll = this.#balances === "all" && !isScoped;
    const moved = decoder.transfers(block);
    this.#flows.addCreations(block, lastGap);
    const [transfers, events]: [string[], string[]] = [[], []];
    for (const [at, log] of block.logs.entries()) {
      const { log_index, transaction_hash, address } = log;
      for (const { batch_index, standard, from_addr, to_addr, amount, token_id } of moved[at]!) {
        const moves = standard === "erc20" && (movesAll || decoder.contracts.ownersOf(log).length > 0);
        if (moves) this.#flows.move(log, from_addr, -BigInt(amount!), lastGap);
        if (moves) this.#flows.move(log, to_addr, BigInt(amount!), lastGap);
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
    await this.#flows.write(session);
  }
}
