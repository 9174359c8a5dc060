import type { ChainNode, Finality } from "../lib/chain/node.ts";
import type { Rules } from "../lib/chain/presets.ts";
import { UsageError } from "../lib/errors.ts";
import type { ChainLake } from "../lib/lake/chain-lake.ts";
import type { Settings } from "../lib/lake/records.ts";
import { isDue, log } from "../lib/log.ts";
import type { Rpc, RpcOptions } from "../lib/rpc/client.ts";
import { reportTrouble } from "../lib/trouble.ts";
import { sleep } from "../lib/waiting.ts";
import type { ChainEntry } from "./config.ts";
import type { Context } from "./context.ts";
import { parseHeader } from "./values.ts";
import { expand } from "./variables.ts";

export const DEFAULT_CONCURRENCY = 32;
const SOON_MS = 3000;
const NO_NODE = "This command needs a node: give --rpc, or set ETH_RPC_URL, or rpc: in varve.yaml.";

type Limits = Pick<RpcOptions, "patienceMs" | "maxCalls">;

const urlsIn = (text: string): string[] =>
  text
    .trim()
    .split(/\s*,\s*(?=\w+:\/\/)/)
    .filter(Boolean);

function hostsIn(written: readonly string[]): (string | undefined)[] {
  try {
    return written.flatMap((text) => urlsIn(expand(text))).map((url) => URL.parse(url)?.host);
  } catch {
    return [];
  }
}

/** One chain that a command works on. */
export class Chain {
  readonly entry: ChainEntry;
  readonly #context: Context;
  readonly #isAlone: boolean;
  #id?: number;
  #knownId?: Promise<number>;
  #soonId?: Promise<number | undefined>;

  constructor(context: Context, entry: ChainEntry, id: number | undefined, isAlone: boolean) {
    this.#context = context;
    this.entry = entry;
    this.#id = id;
    this.#isAlone = isAlone;
  }

  /** `ETH_RPC_URL` cannot speak for one of several chains in the file. */
  get #givenUrls(): string[] | undefined {
    const { flags, config } = this.#context;
    const variable = (config?.chains?.length ?? 0) < 2 ? process.env.ETH_RPC_URL : undefined;
    return flags.rpc ?? (variable ? [variable] : undefined);
  }

  get urls(): string[] {
    const given = this.#givenUrls ?? (this.entry.rpc ?? []).map(expand);
    return given.flatMap(urlsIn);
  }

  /** They hold the key of the file's own nodes, so another host that a flag or `ETH_RPC_URL` puts in their place gets none. */
  get headers(): Record<string, string> {
    const { rpc, headers = {} } = this.entry;
    if (rpc && this.#givenUrls && !this.urls.every((url) => hostsIn(rpc).includes(URL.parse(url)?.host))) return {};
    return Object.fromEntries(
      Object.entries(headers).map(([name, value]) => [name.toLowerCase(), parseHeader(name, expand(value))]),
    );
  }

  /** For a command that can do without a node, an unset variable in `rpc:` is no node. */
  get hasNode(): boolean {
    try {
      return this.urls.length > 0;
    } catch {
      return false;
    }
  }

  requireNode(): void {
    if (this.urls.length === 0) throw new UsageError(NO_NODE);
  }

  /** A client whose node has answered with the right chain id. One of several chains waits for its node instead of failing. */
  async rpc(limits: Limits, signal = this.#context.signal): Promise<Rpc> {
    this.requireNode();
    const [{ Rpc }, { identify }] = await Promise.all([
      import("../lib/rpc/client.ts"),
      import("../lib/chain/connect.ts"),
    ]);
    const warn = (key: string, message: string, quietMs = 10_000): void =>
      void (isDue(`${this.#id} ${key}`, quietMs) && log.warn({ chain: this.#id }, message));
    const trouble = (text: string, forMs: number, isAway?: boolean): void =>
      reportTrouble({ service: "node", chainId: this.#id ?? null, text, isReachable: !isAway }, forMs);
    const isFirstContact = this.#isAlone || (this.#id === undefined && Number.isFinite(limits.patienceMs));
    const rps = this.#context.flags.rps ?? this.entry.rps;
    const rpc = new Rpc(
      {
        urls: this.urls,
        headers: this.headers,
        rps,
        ...limits,
        chainId: this.#isAlone ? undefined : this.#id,
        isFirstContact,
      },
      { signal, warn, trouble },
    );
    this.#context.defer(() => rpc.close());
    this.#id = await identify(rpc, this.#id);
    return rpc;
  }

  /** From `--chain` or the entry, else the node, else the lake, else the topics. */
  async id(): Promise<number> {
    if (this.#id === undefined && this.hasNode) await this.rpc({ patienceMs: 30_000 });
    if (this.#id !== undefined) return this.#id;
    const context = this.#context;
    const stored = await (await context.lake("read")).chainIds();
    const found = stored.length ? stored : ((await (await context.broker())?.chainIds()) ?? []);
    if (found.length !== 1)
      throw new UsageError(
        `Say which chain with --chain${found.length ? `: there are ${found.join(", ")}` : ", or give --rpc so that the node can tell"}.`,
      );
    this.#id = found[0]!;
    return this.#id;
  }

  /** For a stream that is one of several. */
  idWhenKnown(): Promise<number> {
    const isAsked = this.#id === undefined && this.hasNode;
    this.#knownId ??= (isAsked ? this.rpc({ patienceMs: Number.POSITIVE_INFINITY }) : Promise.resolve()).then(() =>
      this.id(),
    );
    return this.#knownId;
  }

  /** Nothing, if its node is away. */
  idIfSoon(): Promise<number | undefined> {
    this.#soonId ??= Promise.race([this.idWhenKnown().catch(() => undefined), sleep(SOON_MS).then(() => undefined)]);
    return this.#soonId;
  }

  async lake(access: "read" | "write"): Promise<ChainLake> {
    const id = await this.id();
    return (await this.#context.lake(access)).chain(id);
  }

  get givenFinality(): Finality | undefined {
    return this.#context.flags.finality ?? this.entry.finality;
  }

  /** For fetching. It is never the lake's, since a weaker one that was given once must not govern later runs. */
  get finality(): Finality {
    return this.givenFinality ?? "finalized";
  }

  /** What the entry leaves out is as the lake has it. */
  async rules(recorded: Settings): Promise<Rules> {
    const { family, checks: spans = [], traces = recorded.traces } = this.entry;
    const { FAMILIES } = await import("../lib/chain/families.ts");
    if (family !== undefined && !Object.hasOwn(FAMILIES, family)) {
      const { config } = this.#context;
      const where = config!.where("chains", config!.chains!.indexOf(this.entry), "family");
      throw new UsageError(`${where}: "${family}" is not a family. They are: ${Object.keys(FAMILIES).join(", ")}.`);
    }
    // A proof that was weakened in the file is whole again once the line is taken out.
    if (!this.#context.config?.chains) return { chainId: await this.id(), ...recorded.rules, traces };
    const later = spans.filter(({ from_block }) => from_block > 0);
    return {
      chainId: await this.id(),
      family: family as Rules["family"],
      checks: spans.find(({ from_block }) => from_block === 0)?.only,
      laterChecks:
        later.length > 0 ? later.map(({ from_block, only }) => ({ from: from_block, checks: only })) : undefined,
      traces,
    };
  }

  async node(rpc: Rpc, recorded: Settings): Promise<ChainNode> {
    return new (await import("../lib/chain/node.ts")).ChainNode(rpc, await this.rules(recorded));
  }
}

/** The chains of `varve.yaml`, or the one that `--chain` picks, or the one that the flags describe. */
export async function chainsOf(context: Context): Promise<Chain[]> {
  const { chain: wanted, rpc } = context.flags;
  const entries = context.config?.chains ?? [{}];
  const ids = entries.flatMap(({ id }) => id ?? []);
  if (new Set(ids).size < ids.length) throw new UsageError("varve.yaml lists a chain twice. Give each one entry.");
  if (wanted === undefined) {
    if (rpc && entries.length > 1)
      throw new UsageError("varve.yaml has several chains. Say which one --rpc serves with --chain.");
    return entries.map((entry) => new Chain(context, entry, entry.id, entries.length === 1));
  }
  let entry =
    entries.find(({ id }) => id === wanted) ?? (entries.length === 1 && ids.length === 0 ? entries[0] : undefined);
  for (const unnamed of entries.filter(({ id }) => id === undefined)) {
    entry ??= (await new Chain(context, unnamed, undefined, true).id()) === wanted ? unnamed : undefined;
  }
  if (!entry) throw new UsageError(`varve.yaml has no chain ${wanted}. Add it under chains:, or leave out --chain.`);
  return [new Chain(context, entry, wanted, true)];
}

export async function onlyChain(context: Context): Promise<Chain> {
  const chains = await chainsOf(context);
  if (chains.length > 1) throw new UsageError("varve.yaml has several chains. Say which with --chain.");
  return chains[0]!;
}

/** For a command that works from the lake: each of its chains, or the one that `--chain` picks, with its entry if it has one. */
export async function storedChains(context: Context, asksNodes: boolean): Promise<Chain[]> {
  const lake = await context.lake("read");
  const stored = await lake.chainIds();
  const { chain: wanted } = context.flags;
  if (stored.length === 0 || (wanted !== undefined && !stored.includes(wanted))) {
    const what = stored.length ? `has no chain ${wanted}, only ${stored.join(", ")}` : "holds no data";
    throw new UsageError(
      `The lake ${lake.storage.location} ${what}. Check --lake, or fill it with varve backfill or varve run.`,
    );
  }
  const entries = new Map<number, ChainEntry>();
  const written = context.config?.chains ?? [];
  for (const entry of written) {
    const only = stored.length === 1 ? stored[0] : wanted;
    const id =
      entry.id ??
      (written.length === 1 ? only : undefined) ??
      (asksNodes ? await new Chain(context, entry, undefined, true).id() : undefined);
    if (id !== undefined) entries.set(id, entry);
  }
  return stored.filter((id) => id === (wanted ?? id)).map((id) => new Chain(context, entries.get(id) ?? {}, id, true));
}
