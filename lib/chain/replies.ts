// Asks a node for all that a block's proof needs, in whichever way the node serves it.
import { ADVICE, type Answer, RefusedError, type Rpc } from "../rpc/client.ts";
import type { Call } from "../rpc/endpoint.ts";
import { now } from "../rpc/pace.ts";
import { unknownOf } from "./extract.ts";
import type { Rules } from "./presets.ts";
import { ProofError } from "./proofs.ts";
import { type Json, list, quantity, type Reply } from "./reply.ts";
import { keccak } from "./rlp.ts";

export const ATTEMPTS_FOR_ABSENT = 4;
const ROUNDS_FOR_TRACES = 8;
const BLOCK_RECEIPTS = "eth_getBlockReceipts";
const TRACERS = [
  { method: "trace_block", options: [], field: "traceBlock" },
  { method: "debug_traceBlockByNumber", options: [{ tracer: "callTracer" }], field: "callTraces" },
] as const;

export interface Fetched {
  reply: Reply;
  answers: Answer[];
}

const byExperiment = (): boolean => false;

/** Nothing, where the node refuses. */
export const unlessRefused = <Value>(asking: Promise<Value>): Promise<Value | undefined> =>
  asking.catch((error) => {
    if (error instanceof RefusedError) return undefined;
    throw error;
  });

/** A `null` among hundreds of answers is asked for again by itself, or a flaky node would never give them all. */
async function askEach(rpc: Rpc, calls: Call[], attemptsLeft = ATTEMPTS_FOR_ABSENT): Promise<Answer[]> {
  const answers = await rpc.ask(calls);
  const absent = calls.filter((_, index) => !answers[index]!.result);
  if (absent.length === 0 || attemptsLeft === 1) return answers;
  const again = await askEach(rpc, absent, attemptsLeft - 1);
  return answers.map((answer) => (answer.result ? answer : again.shift()!));
}

/** One call for each block, since some providers refuse trace calls in a batch. */
async function addTraces(rpc: Rpc, number: number, { reply, answers }: Fetched): Promise<void> {
  for (let round = 1, since = now(); ; round++) {
    const endpoint = rpc.current;
    const hopeful = TRACERS.filter(({ method }) => !endpoint.lacks(method));
    const refusals: RefusedError[] = [];
    for (const { method, options, field } of hopeful.length > 0 ? hopeful : TRACERS) {
      try {
        answers.push(...(await rpc.ask([{ method, params: [quantity(number), ...options], isRefusal: byExperiment }])));
        reply[field] = answers.at(-1)!.result;
        return;
      } catch (error) {
        if (!(error instanceof RefusedError)) throw error;
        refusals.push(error);
      }
    }
    const trouble = refusals.map(({ message }) => message).join(" ");
    const isPruned = refusals.some(({ hint }) => hint === "pruned");
    const neither = `It serves neither ${TRACERS.map(({ method }) => method).join(" nor ")}. Use a node that does, or set traces: false.`;
    if (round % ROUNDS_FOR_TRACES === 0 && (isPruned || !TRACERS.some(({ method }) => endpoint.served.has(method))))
      rpc.retire(endpoint, `${trouble} ${isPruned ? ADVICE.pruned : neither}`);
    rpc.setAside(endpoint, "it refuses to trace");
    await rpc.pause(round, since, trouble.slice(0, -1));
  }
}

export async function fetchReplies(
  rpc: Rpc,
  rules: Rules,
  numbers: readonly number[],
  hasBlockReceipts = !rpc.current.lacks(BLOCK_RECEIPTS),
): Promise<Fetched[]> {
  // Once it has been served, a failure is a passing one, and receipts one by one would cost a hundred times as much.
  const isRefusal = rpc.current.served.has(BLOCK_RECEIPTS) ? undefined : byExperiment;
  const callsOf = (number: number): Call[] => {
    const calls: Call[] = [{ method: "eth_getBlockByNumber", params: [quantity(number), true] }];
    if (hasBlockReceipts) calls.push({ method: BLOCK_RECEIPTS, params: [quantity(number)], isRefusal });
    return calls;
  };
  const all = await unlessRefused(rpc.ask(numbers.flatMap(callsOf)));
  if (!all) return fetchReplies(rpc, rules, numbers, false);
  const each = all.length / numbers.length;
  const fetching = numbers.map(async (number, index) => {
    const answers = all.slice(index * each, (index + 1) * each);
    const reply: Reply = { block: answers[0]!.result, receipts: answers[1]?.result };
    if (!hasBlockReceipts && Array.isArray(reply.block?.transactions)) {
      const calls = list(reply.block.transactions).map((transaction) => ({
        method: "eth_getTransactionReceipt",
        params: [transaction?.hash],
      }));
      for (const answer of await askEach(rpc, calls)) answers.push(answer);
      reply.receipts = answers.slice(1).map(({ result }) => result);
    }
    // Genesis cannot be traced.
    if (rules.traces && number === 0) reply.traceBlock = [];
    else if (rules.traces && reply.block) await addTraces(rpc, number, { reply, answers });
    return { reply, answers };
  });
  return Promise.all(fetching);
}

async function askIfServed(rpc: Rpc, method: string, parameters: readonly unknown[]): Promise<unknown[]> {
  if (parameters.length === 0 || rpc.current.lacks(method)) return [];
  const calls = parameters.map((parameter) => ({ method, params: [parameter], isRefusal: byExperiment }));
  return (await unlessRefused(askEach(rpc, calls)))?.map(({ result }) => result) ?? [];
}

/** A type that only wraps its input, as the OP stack's 0x7d does, needs no call. */
function ownBytesOf({ type, input, hash }: Json): string | undefined {
  const bytes = Buffer.concat([Buffer.of(Number(type)), Buffer.from(String(input).slice(2), "hex")]);
  return `0x${Buffer.from(keccak(bytes)).toString("hex")}` === hash ? `0x${bytes.toString("hex")}` : undefined;
}

async function headerItemsOf(rpc: Rpc, block: Json): Promise<string[]> {
  const [raw] = await askIfServed(rpc, "debug_getRawHeader", [block.number]);
  const { decodeRlp } = await import("ethers/utils");
  try {
    return list(decodeRlp(raw as string)).map(String);
  } catch {
    return [];
  }
}

/** Adds the raw bytes that a block of an unknown fork needs. Resolves to whether it is worth proving again. */
export async function addRawBytes(rpc: Rpc, rules: Rules, reply: Reply, failure: unknown): Promise<boolean> {
  if (failure instanceof ProofError && failure.check === "header_hash" && !reply.headerItems) {
    reply.headerItems = await headerItemsOf(rpc, reply.block);
    return reply.headerItems.length > 0;
  }
  const unknown = reply.rawTransactions || !Array.isArray(reply.block.transactions) ? [] : unknownOf(reply, rules);
  if (unknown.length === 0) return false;
  const raw = new Map<string, unknown>(unknown.map((transaction) => [transaction.hash, ownBytesOf(transaction)]));
  const lacking = [...raw.keys()].filter((hash) => !raw.get(hash));
  for (const [at, bytes] of (await askIfServed(rpc, "eth_getRawTransactionByHash", lacking)).entries())
    raw.set(lacking[at]!, bytes === "0x" ? undefined : bytes);
  reply.rawTransactions = raw;
  return true;
}
