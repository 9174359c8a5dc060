import type { Block } from "../../schemas/raw.ts";
import { messageOf, VarveError } from "../errors.ts";
import type { Fault } from "../rpc/classify.ts";
import { type Rpc, release } from "../rpc/client.ts";
import type { Call } from "../rpc/endpoint.ts";
import { now } from "../rpc/pace.ts";
import { explainRejection, explainUnknownType } from "./advice.ts";
import { extract, familyOf } from "./extract.ts";
import { IncompleteError } from "./incomplete.ts";
import type { Rules } from "./presets.ts";
import { ATTEMPTS_FOR_ABSENT, addRawBytes, type Fetched, fetchReplies, unlessRefused } from "./replies.ts";
import { hex, int, type Json, quantity, type Reply } from "./reply.ts";
import { timestampOf } from "./rows.ts";
import { type Proved, settledBlocks } from "./settlement.ts";

export interface BlockRef {
  number: number;
  hash: string;
}

export interface Header extends BlockRef {
  parentHash: string;
  timestamp: number;
}

/** A tag, or a number of confirmations. */
export type Finality = "finalized" | "safe" | number;

/** The same wrong answer this many times is no longer bad luck. */
const MOST_REJECTIONS = 10;

/** A number or a tag. */
type Height = number | string;

/** The words of a node that lacks a block or a tag. Any others take longer to tell. */
const isAbsence = ({ hint, reason }: Fault): boolean =>
  hint === "pruned" || /not found|unknown block|invalid (block|param|arg)|hex string|variant/i.test(reason);

function headerOf(block: Json, asked: Height): Header | undefined {
  try {
    const header = { number: int(block.number), hash: hex(block.hash), parentHash: hex(block.parentHash) };
    return typeof asked === "string" || asked === header.number
      ? { ...header, timestamp: timestampOf(block) }
      : undefined;
  } catch {
    return undefined;
  }
}

/** A chain as its nodes serve it: headers on their word, and blocks only when proved. */
export class ChainNode {
  readonly rpc: Rpc;
  readonly rules: Rules;

  constructor(rpc: Rpc, rules: Rules) {
    this.rpc = rpc;
    this.rules = rules;
  }

  /** A block is two calls. There are enough of them for a probe of the node's limit. */
  get blocksPerRequest(): number {
    const { pace, batch } = this.rpc.current;
    return Math.max(1, Math.min(Math.floor(pace.batchLimit / 2), Math.ceil(batch.reach / 2)));
  }

  /** Asks once for each; `undefined` where the node has none. */
  async peek(heights: readonly Height[], isRefusal?: Call["isRefusal"]): Promise<(Header | undefined)[]> {
    const calls = heights.map((at) => ({
      method: "eth_getBlockByNumber",
      params: [typeof at === "string" ? at : quantity(at), false],
      isRefusal,
    }));
    return (await this.rpc.ask(calls)).map(({ result }, index) => headerOf(result, heights[index]!));
  }

  /** For headers that the node may lack. One backend's `null` is not yet an answer. */
  async findAll(heights: readonly Height[], attempts = ATTEMPTS_FOR_ABSENT): Promise<(Header | undefined)[]> {
    const found = (await unlessRefused(this.peek(heights, isAbsence))) ?? heights.map(() => undefined);
    const absent = heights.filter((_, index) => !found[index]);
    if (absent.length === 0 || attempts === 1) return found;
    await this.rpc.pause(0, now(), "");
    const again = await this.findAll(absent, attempts - 1);
    return found.map((header) => header ?? again.shift());
  }

  async find(height: Height, attempts?: number): Promise<Header | undefined> {
    return (await this.findAll([height], attempts))[0];
  }

  /** For headers that must exist. */
  async headers(heights: readonly Height[]): Promise<Header[]> {
    const found = await this.peek(heights);
    for (let attempt = 0, since = now(); found.includes(undefined); attempt++) {
      const absent = [...found.keys()].filter((index) => !found[index]);
      const trouble = `${this.rpc.current.label} has no block ${heights[absent[0]!]}`;
      this.rpc.setAside(this.rpc.current, trouble);
      await this.rpc.pause(attempt, since, trouble);
      for (const [at, header] of (await this.peek(absent.map((index) => heights[index]!))).entries())
        found[absent[at]!] = header;
    }
    return found as Header[];
  }

  /** The block at safeHeight, if the chain has one yet. */
  async safe(finality: Finality, head?: Header): Promise<Header | undefined> {
    if (typeof finality === "string") return this.find(finality);
    head ??= (await this.headers(["latest"]))[0]!;
    return finality === 0 ? head : head.number >= finality ? this.find(head.number - finality) : undefined;
  }

  /** A block that has failed its proof may be of a fork that this release does not know. */
  async #extractForked(reply: Reply, failure: unknown): Promise<Block | Error> {
    if (!(await addRawBytes(this.rpc, this.rules, reply, failure))) return failure as Error;
    const block = this.#extract(reply);
    if (block instanceof Error) return this.#extractForked(reply, block);
    if (reply.rawTransactions) this.rpc.hooks.warn("fork", explainUnknownType(reply, this.rules), 3_600_000);
    return block;
  }

  #extract(reply: Reply): Block | Error {
    try {
      return extract(reply, this.rules);
    } catch (error) {
      return error as Error;
    }
  }

  /**
   * Proved blocks, each fetched again until it is whole and right. Above `finalThrough` a reorg may have removed a
   * height, so the list ends early where the node has no block.
   */
  blocks(numbers: readonly number[], finalThrough = Number.POSITIVE_INFINITY): Promise<Proved> {
    if (!familyOf(this.rules).settlesLater) return this.#blocks(numbers, finalThrough);
    return settledBlocks(this.rpc, (...asked) => this.#blocks(...asked), numbers, finalThrough);
  }

  async #blocks(numbers: readonly number[], finalThrough = Number.POSITIVE_INFINITY): Promise<Proved> {
    const blocks = new Map<number, Block>();
    const rejections = new Map<number, number>();
    let wanted = numbers;
    let bytes = 0;
    let trouble = "";

    const take = async (number: number, { reply, answers }: Fetched): Promise<void> => {
      const isThere = Number(reply.block?.number) === number;
      let outcome = isThere ? this.#extract(reply) : new IncompleteError("the node does not have it");
      if (outcome instanceof Error && !(outcome instanceof IncompleteError))
        outcome = await this.#extractForked(reply, outcome);
      if (!(outcome instanceof Error)) {
        blocks.set(number, outcome);
        bytes += answers.reduce((sum, answer) => sum + answer.bytes, 0);
        release(answers);
        reply.block = reply.receipts = undefined;
        return;
      }
      const { endpoint } = answers.at(-1)!;
      trouble = `block ${number} from ${endpoint.label} is refused: ${messageOf(outcome)}`;
      for (const source of new Set(answers.map((answer) => answer.endpoint))) this.rpc.setAside(source, trouble);
      if (outcome instanceof IncompleteError) return;
      endpoint.count("failed proofs", 1);
      this.rpc.hooks.warn("proof", `Fetching again: ${trouble}.`);
      rejections.set(number, (rejections.get(number) ?? 0) + 1);
      if (rejections.get(number)! < MOST_REJECTIONS) return;
      const advice = explainRejection(outcome, reply, this.rules);
      throw new VarveError(`On every attempt, ${trouble}. ${advice}`, { cause: outcome });
    };

    for (let attempt = 0, since = now(); ; attempt++) {
      const pending = wanted.filter((number) => !blocks.has(number));
      const replies = await fetchReplies(this.rpc, this.rules, pending);
      const end =
        pending.find((number, at) => number > finalThrough && !replies[at]!.reply.block) ?? Number.POSITIVE_INFINITY;
      wanted = wanted.filter((number) => number < end);
      await Promise.all(pending.map((number, at) => number < end && take(number, replies[at]!)));
      if (wanted.every((number) => blocks.has(number))) {
        const ordered = wanted.map((number) => blocks.get(number)!);
        blocks.clear();
        return { blocks: ordered, bytes };
      }
      await this.rpc.pause(Math.min(attempt, 6), since, trouble);
    }
  }
}
