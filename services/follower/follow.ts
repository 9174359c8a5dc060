import { LINKS_FOR_CERTAINTY, type Position } from "../../lib/chain/events.ts";
import type { ChainNode, Finality, Header } from "../../lib/chain/node.ts";
import { prefetch } from "../../lib/chain/prefetch.ts";
import { duration } from "../../lib/format.ts";
import { numbersIn } from "../../lib/spans.ts";
import { handled } from "../../lib/waiting.ts";
import { EmittedChain, type FollowerEvent } from "./emitted-chain.ts";
import { confirmFinal, reconcile } from "./reconcile.ts";

/** Finality can move while the head stands still, though not often. */
const SAFE_POLL_MS = 2000;
const BEHIND_MS = 5000;
const STALLED_HEAD_MS = 120_000;
const STALLED_SAFE_MS = 3 * 3_600_000;

export interface FollowOptions {
  finality: Finality;
  /** No block above it is emitted, and the stream ends once it is safe. */
  until?: number;
  concurrency: number;
  /** Resolves when the head may have moved. */
  wait(): Promise<void>;
  onHead?(head: Header, safe?: Header): void;
}

/** Emits the blocks up to `last`, while they link. */
async function* advance(
  node: ChainNode,
  chain: EmittedChain,
  last: number,
  final: number,
  concurrency: number,
): AsyncGenerator<FollowerEvent> {
  const limits = { concurrency, maxBytes: 16 * 2 ** 20, blocksPerRequest: () => node.blocksPerRequest };
  for await (const { blocks } of prefetch(
    numbersIn([{ from: chain.tip + 1, to: last }]),
    (numbers) => node.blocks(numbers, final),
    limits,
  )) {
    for (const block of blocks) {
      if (block.header.block_number !== chain.tip + 1) return;
      if (chain.contradicts({ number: chain.tip, hash: block.header.parent_hash }))
        return yield* reconcile(node, chain, chain.tip);
      yield chain.add(block);
    }
    if (chain.tip < final) yield* chain.finalize(chain.tip - LINKS_FOR_CERTAINTY);
  }
}

/** Finality attaches to a hash. Where `until` keeps the emitted chain short of it, headers bridge the way. */
async function* finalize(
  node: ChainNode,
  chain: EmittedChain,
  safe: Header,
  until: number,
): AsyncGenerator<FollowerEvent> {
  if (chain.contradicts(safe)) return yield* reconcile(node, chain, safe.number);
  const { tip } = chain;
  if (safe.number <= tip || tip < until) return yield* chain.finalize(safe.number);
  const bridge = await node.headers([
    ...numbersIn([{ from: tip + 1, to: Math.min(safe.number, tip + LINKS_FOR_CERTAINTY) }]),
  ]);
  if (bridge[0]!.parentHash !== chain.hashAt(tip)) return yield* reconcile(node, chain, tip);
  const links = bridge.every((header, at) => at === 0 || header.parentHash === bridge[at - 1]!.hash);
  if (links && (bridge.at(-1)!.number < safe.number || bridge.at(-1)!.hash === safe.hash)) yield* chain.finalize(tip);
}

/** Warns of a height that has stopped rising. */
function stallWatch(node: ChainNode, what: string, limitMs: number): (height?: number) => void {
  let [highest, since] = [-1, Date.now()];
  return (height = -1) => {
    if (height > highest) [highest, since] = [height, Date.now()];
    if (Date.now() - since < limitMs) return;
    const trouble = `its ${what} has not passed block ${highest} for ${duration((Date.now() - since) / 1000)}`;
    node.rpc.hooks.warn(`stalled ${what}`, `${node.rpc.current.label}: ${trouble}.`, limitMs);
    node.rpc.setAside(node.rpc.current, trouble);
  };
}

/** Says when the node's head has stayed below what is already final, as while it syncs. */
function lagWatch({ rpc }: ChainNode): (head: number, final?: number) => void {
  let levelAt = Date.now();
  return (head, final = -1) => {
    if (head >= final) levelAt = Date.now();
    if (Date.now() - levelAt < BEHIND_MS) return;
    const trouble = `${rpc.current.label} is at block ${head}, behind block ${final}, which is already final`;
    rpc.hooks.trouble?.(`Waiting for the node: ${trouble}.`, BEHIND_MS);
    rpc.setAside(rpc.current, "it is behind");
  };
}

/** The chain from `position` on: proved blocks, reorgs and rises of safeHeight. `undefined` says that it is idle. */
export async function* follow(
  node: ChainNode,
  position: Position,
  options: FollowOptions,
): AsyncGenerator<FollowerEvent | undefined> {
  const { finality, until = Number.POSITIVE_INFINITY, concurrency } = options;
  const chain = new EmittedChain(position, finality);
  const [watchHead, watchSafe] = [
    stallWatch(node, "head", STALLED_HEAD_MS),
    stallWatch(node, "safe block", STALLED_SAFE_MS),
  ];
  const watchLag = lagWatch(node);
  // A node that comes back as a new, shorter chain contradicts nothing else that the follower knows.
  const genesis = await node.find(0, 1);
  const isDone = (): boolean => chain.safe !== undefined && chain.safe.number >= until;
  let seen: Header | undefined;
  let safe: Header | undefined;
  let askedAt = 0;

  while (!isDone()) {
    const head = (await node.headers(["latest"]))[0]!;
    const isNews = head.hash !== seen?.hash;
    const asksSafe = isNews || Date.now() - askedAt > SAFE_POLL_MS;
    const asking: Promise<Header | undefined> | Header | undefined = asksSafe
      ? handled(node.safe(finality, head))
      : safe;
    if (asksSafe) askedAt = Date.now();
    seen = head;
    const before = `${chain.tip} ${chain.hashAt(chain.tip)}`;

    // At the head a new block goes out first, and does not wait for the answer on finality.
    if (head.number > chain.tip + 1) safe = await asking;
    options.onHead?.(head, safe);
    if (chain.contradicts(head)) yield* reconcile(node, chain, head.number);
    else if (isNews && genesis && head.number < chain.floor) await confirmFinal(node, finality, genesis, -1);
    yield* advance(node, chain, Math.min(head.number, until), safe?.number ?? -1, concurrency);
    safe = await asking;
    options.onHead?.(head, safe);
    if (safe) yield* finalize(node, chain, safe, until);

    watchLag(head.number, chain.safe?.number);
    watchHead(head.number);
    watchSafe(safe?.number);
    if (before === `${chain.tip} ${chain.hashAt(chain.tip)}` && !isDone()) {
      yield undefined;
      await options.wait();
    }
  }
}

/** Waits for the next poll, or less when a `ws://` endpoint announces a head. */
export function headWaiter(node: ChainNode, pollMs: number): () => Promise<void> {
  const { signal } = node.rpc.hooks;
  let isAnnounced = false;
  let wake = (): void => {};
  const announce = (): void => {
    isAnnounced = true;
    wake();
  };
  signal.addEventListener("abort", announce);
  return async () => {
    (await node.rpc.current.transport).watch?.(announce);
    let timer: NodeJS.Timeout | undefined;
    if (!isAnnounced) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        timer = setTimeout(resolve, pollMs);
      });
    }
    clearTimeout(timer);
    isAnnounced = false;
    signal.throwIfAborted();
  };
}
