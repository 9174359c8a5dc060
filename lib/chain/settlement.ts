// Avalanche since ACP-194: a header's receipts root is over the receipts of the earlier blocks that it settles.
import type { Block } from "../../schemas/raw.ts";
import { VarveError } from "../errors.ts";
import type { Rpc } from "../rpc/client.ts";
import { now } from "../rpc/pace.ts";
import { numbersIn } from "../spans.ts";
import { awaitsSettlement, hasReceiptsOf } from "./proofs.ts";
import { type Json, quantity } from "./reply.ts";

const HEADERS_AT_ONCE = 8;
const MOST_REJECTIONS = 10;

export interface Proved {
  blocks: Block[];
  bytes: number;
}

type Fetch = (numbers: readonly number[], finalThrough?: number) => Promise<Proved>;

/** What a header settles through. One from before the fork settles its own block. */
interface Settler {
  through: number;
  root: string;
}

export const settlerOf = ({ header }: Block): Settler => ({
  through: Number(JSON.parse(header.extra ?? "{}").settledHeight ?? header.block_number),
  root: header.receipts_root,
});

async function askSettlers(rpc: Rpc, tags: readonly string[]): Promise<(Settler | undefined)[]> {
  const answers = await rpc.ask(tags.map((tag) => ({ method: "eth_getBlockByNumber", params: [tag, false] })));
  return answers.map(
    ({ result }: Json) =>
      result && { through: Number(result.settledHeight ?? result.number), root: String(result.receiptsRoot) },
  );
}

/** The first of `blocks` whose receipts are not shown to be right, and whether a later block says that they are wrong. */
async function firstUnproved(rpc: Rpc, fetch: Fetch, blocks: readonly Block[]): Promise<[number, boolean] | undefined> {
  const held = new Map(blocks.map((block) => [block.header.block_number, block]));
  const settlers = new Map<number, Settler | undefined>([...held].map(([at, block]) => [at, settlerOf(block)]));
  async function settlerAt(at: number): Promise<Settler | undefined> {
    const numbers = settlers.has(at) ? [] : [...numbersIn([{ from: at, to: at + HEADERS_AT_ONCE - 1 }])];
    for (const [index, settler] of (await askSettlers(rpc, numbers.map(quantity))).entries())
      settlers.set(at + index, settler);
    return settlers.get(at);
  }
  let provedThrough = -1;
  for (const [number, block] of [...held]) {
    if (number <= provedThrough || !awaitsSettlement(block.header) || block.transactions.length === 0) continue;
    let [before, settler] = [settlerOf(block), await settlerAt(number + 1)];
    for (let at = number + 2; settler && settler.through < number; at++)
      [before, settler] = [settler, await settlerAt(at)];
    if (!settler) return [number, false];
    if (before.through >= number) return [number, true];
    const group = [...numbersIn([{ from: before.through + 1, to: settler.through }])];
    for (const other of (await fetch(group.filter((each) => !held.has(each)))).blocks)
      held.set(other.header.block_number, other);
    if (
      !hasReceiptsOf(
        settler.root,
        group.map((each) => held.get(each)!),
      )
    )
      return [number, true];
    provedThrough = settler.through;
  }
  return undefined;
}

/** Blocks whose receipts a later block has vouched for. Above `finalThrough`, the list ends where none has yet. */
export async function settledBlocks(
  rpc: Rpc,
  fetch: Fetch,
  numbers: readonly number[],
  finalThrough: number,
): Promise<Proved> {
  const [latest] = numbers.some((number) => number > finalThrough) ? await askSettlers(rpc, ["latest"]) : [];
  const wanted = numbers.filter((number) => number <= Math.max(finalThrough, latest?.through ?? -1));
  for (let attempt = 1, rejections = 0, since = now(); ; attempt++) {
    const fetched = await fetch(wanted, finalThrough);
    const [number, isWrong] = (await firstUnproved(rpc, fetch, fetched.blocks)) ?? [];
    if (number === undefined) return fetched;
    const fault = isWrong ? "do not match the root of the block that settles it" : "are not settled yet";
    const trouble = `the receipts of block ${number} from ${rpc.current.label} ${fault}`;
    if (isWrong) rpc.current.count("failed proofs", 1);
    if (isWrong && ++rejections === MOST_REJECTIONS)
      throw new VarveError(`On every attempt, ${trouble}. Use another node with --rpc.`);
    rpc.setAside(rpc.current, trouble);
    await rpc.pause(Math.min(attempt, 6), since, trouble);
  }
}
