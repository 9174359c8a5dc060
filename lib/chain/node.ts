import type { Block } from "../../schemas/raw.ts";
import { messageOf, VarveError } from "../errors.ts";
import type { Fault } from "../rpc/classify.ts";
import { type Answer, RefusedError, type Rpc, release } from "../rpc/client.ts";
import type { Call } from "../rpc/endpoint.ts";
import { now } from "../rpc/pace.ts";
import { explainRejection } from "./advice.ts";
import { extract } from "./extract.ts";
import { IncompleteError } from "./incomplete.ts";
import type { Rules } from "./presets.ts";
import { hex, int, type Json, list, quantity, type Reply } from "./reply.ts";
import { timestampOf } from "./rows.ts";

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
const ATTEMPTS_FOR_ABSENT = 4;
const TRACE_METHODS = ["trace_block", "debug_traceBlockByNumber"];

/** A number or a tag. */
type Height = number | string;

const isAbsence = ({ action, reason }: Fault): boolean =>
  action === "pruned" || /not found|unknown block|invalid (block|param|arg)|hex string|variant/i.test(reason);
const isUnsupported = (fault: Fault): boolean => fault.action === "unsupported";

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

  /** A block is two calls. */
  get blocksPerRequest(): number {
    return Math.max(1, this.rpc.current.pace.batchLimit >> 1);
  }

  /** Asks once for each; `undefined` where the node has none. */
  async peek(heights: readonly Height[], mayRefuse?: (fault: Fault) => boolean): Promise<(Header | undefined)[]> {
    const calls = heights.map((at) => ({
      method: "eth_getBlockByNumber",
      params: [typeof at === "string" ? at : quantity(at), false],
    }));
    return (await this.rpc.ask(calls, mayRefuse)).map(({ result }, index) => headerOf(result, heights[index]!));
  }

  /** For headers that the node may lack. One backend's `null` is not yet an answer. */
  async findAll(heights: readonly Height[], attempts = ATTEMPTS_FOR_ABSENT): Promise<(Header | undefined)[]> {
    const found = await this.peek(heights, isAbsence).catch((error) => {
      if (error instanceof RefusedError) return heights.map(() => undefined);
      throw error;
    });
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

  async #replies(numbers: readonly number[]): Promise<{ reply: Reply; answers: Answer[] }[]> {
    const endpoint = this.rpc.current;
    const tracer = TRACE_METHODS.find((method) => !endpoint.lacks.has(method));
    if (this.rules.traces && !tracer) {
      this.rpc.retire(
        endpoint,
        `${endpoint.label} serves neither ${TRACE_METHODS.join(" nor ")}. Use a node that does, or set traces: false.`,
      );
      return this.#replies(numbers);
    }
    const hasBlockReceipts = !endpoint.lacks.has("eth_getBlockReceipts");
    const callsOf = (number: number): Call[] => {
      const calls = [{ method: "eth_getBlockByNumber", params: [quantity(number), true] as unknown[] }];
      if (hasBlockReceipts) calls.push({ method: "eth_getBlockReceipts", params: [quantity(number)] });
      return calls;
    };
    const traceCall = (number: number): Call => ({
      method: tracer!,
      params: tracer === "trace_block" ? [quantity(number)] : [quantity(number), { tracer: "callTracer" }],
    });
    const hasFallback = (fault: Fault): boolean =>
      isUnsupported(fault) && !this.rpc.current.lacks.has("eth_getBlockByNumber");
    try {
      const all = await this.rpc.ask(numbers.flatMap(callsOf), hasFallback);
      const each = all.length / numbers.length;
      const fetching = numbers.map(async (number, index) => {
        const answers = all.slice(index * each, (index + 1) * each);
        const reply: Reply = { block: answers[0]!.result, receipts: answers[1]?.result };
        if (!hasBlockReceipts && Array.isArray(reply.block?.transactions)) {
          const hashes = list(reply.block.transactions).map((transaction) => transaction?.hash);
          for (const answer of await this.#receiptsOneByOne(hashes)) answers.push(answer);
          reply.receipts = answers.slice(1).map(({ result }) => result);
        }
        // Genesis cannot be traced, and some providers refuse trace calls in a batch.
        if (this.rules.traces && number === 0) reply.traceBlock = [];
        else if (this.rules.traces && reply.block) {
          answers.push(...(await this.rpc.ask([traceCall(number)], isUnsupported)));
          reply[tracer === "trace_block" ? "traceBlock" : "callTraces"] = answers.at(-1)!.result;
        }
        return { reply, answers };
      });
      return await Promise.all(fetching);
    } catch (error) {
      if (error instanceof RefusedError) return this.#replies(numbers);
      throw error;
    }
  }

  /** A `null` among hundreds of receipts is asked for again by itself, or a flaky node would never give a whole block. */
  async #receiptsOneByOne(hashes: string[], attemptsLeft = ATTEMPTS_FOR_ABSENT): Promise<Answer[]> {
    const answers = await this.rpc.ask(hashes.map((hash) => ({ method: "eth_getTransactionReceipt", params: [hash] })));
    const absent = hashes.filter((_, index) => !answers[index]!.result);
    if (absent.length === 0 || attemptsLeft === 1) return answers;
    const again = await this.#receiptsOneByOne(absent, attemptsLeft - 1);
    return answers.map((answer) => (answer.result ? answer : again.shift()!));
  }

  /**
   * Proved blocks, each fetched again until it is whole and right. Above `finalThrough` a reorg may have removed a
   * height, so the list ends early where the node has no block.
   */
  async blocks(
    numbers: readonly number[],
    finalThrough = Number.POSITIVE_INFINITY,
  ): Promise<{ blocks: Block[]; bytes: number }> {
    const blocks = new Map<number, Block>();
    const rejections = new Map<number, number>();
    let wanted = numbers;
    let bytes = 0;
    for (let attempt = 0, since = now(); ; attempt++) {
      const pending = wanted.filter((number) => !blocks.has(number));
      let trouble = "";
      for (const [index, { reply, answers }] of (await this.#replies(pending)).entries()) {
        const number = pending[index]!;
        if (!reply.block && number > finalThrough) {
          wanted = wanted.filter((other) => other < number);
          break;
        }
        try {
          if (Number(reply.block?.number) !== number) throw new IncompleteError("the node does not have it");
          blocks.set(number, extract(reply, this.rules));
          bytes += answers.reduce((sum, answer) => sum + answer.bytes, 0);
          release(answers);
          reply.block = reply.receipts = undefined;
        } catch (error) {
          const { endpoint } = answers.at(-1)!;
          trouble = `block ${number} from ${endpoint.label} is refused: ${messageOf(error)}`;
          for (const source of new Set(answers.map((answer) => answer.endpoint))) this.rpc.setAside(source, trouble);
          if (error instanceof IncompleteError) continue;
          endpoint.count("failed proofs", 1);
          this.rpc.hooks.warn("proof", `Fetching again: ${trouble}.`);
          rejections.set(number, (rejections.get(number) ?? 0) + 1);
          if (rejections.get(number)! >= MOST_REJECTIONS) {
            throw new VarveError(`On every attempt, ${trouble}. ${explainRejection(error, reply, this.rules)}`, {
              cause: error,
            });
          }
        }
      }
      if (wanted.every((number) => blocks.has(number))) {
        const ordered = wanted.map((number) => blocks.get(number)!);
        blocks.clear();
        return { blocks: ordered, bytes };
      }
      await this.rpc.pause(Math.min(attempt, 6), since, trouble);
    }
  }
}
