import { isDeepStrictEqual } from "node:util";
import { type Delimiter, presetOf } from "../chain/presets.ts";
import { DECODER_GENERATION } from "../decoders/decoder.ts";
import { UsageError } from "../errors.ts";
import { essenceOf } from "../sql.ts";
import type { ChainLake } from "./chain-lake.ts";
import { revised } from "./coverage.ts";
import type { Contract, Settings } from "./records.ts";

/** A protocol's rows are few, so its parts are cut by date alone, nearly always. */
const SCOPED_GRID = [{ from: 0, size: 1_000_000 }];

/** What a writer was given. What it leaves out stays as the lake has it. */
export interface GivenSettings extends Partial<Settings> {
  /** Added to the lake's contracts, where `contracts` replaces them. */
  moreContracts?: Contract[];
}

export const defaultSettings = (chainId: number): Settings => ({
  rules: {},
  decoders: DECODER_GENERATION,
  batches: presetOf(chainId).batches,
  scope: "all",
  traces: false,
  finality: "finalized",
  start: 0,
  contracts: [],
  revision: 0,
  listed: {},
  models: [],
  seeds: [],
});

const gridText = (grid: readonly Delimiter[]): string =>
  `[${grid.map(({ from, size }) => `{ from: ${from}, size: ${size} }`).join(", ")}]`;

/** A contract that is named again keeps what the lake knows of it, and gains the ABI if one came. */
function withMore(contracts: readonly Contract[], more: readonly Contract[]): Contract[] {
  const all = [...contracts];
  for (const added of more) {
    const at = all.findIndex(({ addresses }) => addresses.includes(added.addresses[0]!));
    if (at >= 0)
      all[at] = added.abis.length
        ? { ...all[at]!, abis: added.abis, standard: added.standard ?? all[at]!.standard }
        : all[at]!;
    else if (all.some(({ name }) => name === added.name)) {
      throw new UsageError(
        `The lake has another contract named ${added.name}. Name this one: --contract NAME=ADDRESS.`,
      );
    } else all.push(added);
  }
  return all;
}

/** The lake's settings with the given ones laid over them. Refuses what would recut or thin out stored history. */
export function mergeSettings(lake: ChainLake, { moreContracts = [], ...given }: GivenSettings): Settings {
  const recorded = lake.settings;
  const last = lake.plan.held.at(-1)?.to;
  const isNewlyScoped = given.scope === "contracts" && recorded.scope === "all";
  const defined = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const next: Settings = { ...recorded, ...(isNewlyScoped && { batches: SCOPED_GRID }), ...defined };
  next.contracts = withMore(next.contracts, moreContracts);
  Object.assign(next, revised(recorded, next.contracts));
  next.decoders = Math.max(recorded.decoders, DECODER_GENERATION);
  if (next.scope === "contracts" && next.contracts.length === 0) {
    throw new UsageError("scope: contracts needs at least one entry under contracts: in varve.yaml, or --contract.");
  }
  if (last === undefined) return next;
  if (isNewlyScoped) {
    throw new UsageError(
      `${lake.storage.location} holds whole blocks of chain ${lake.chainId}, so a scoped run cannot write to it. ` +
        "Use another --lake, or list the contract in varve.yaml with scope: all to decode it here.",
    );
  }
  const inUse = (grid: Delimiter[]): Delimiter[] => grid.filter(({ from }) => from <= last);
  if (!isDeepStrictEqual(inUse(recorded.batches), inUse(next.batches))) {
    throw new UsageError(
      `batches would recut history: the lake holds blocks up to ${last} on ${gridText(inUse(recorded.batches))}. ` +
        `Keep those delimiters, and put a new one above block ${last}.`,
    );
  }
  return next;
}

/** What the given settings would change in the lake's rows: `["contract vault", "model fees"]`. */
export function differences(lake: ChainLake, given: GivenSettings): string[] {
  const [recorded, next] = [lake.settings, mergeSettings(lake, given)];
  function changed<Item extends { name: string }>(
    kind: string,
    pick: (settings: Settings) => Item[],
    essence: (item: Item) => unknown,
  ): string[] {
    const [before, after] = [recorded, next].map(
      (settings) => new Map(pick(settings).map((item) => [item.name, JSON.stringify(essence(item))])),
    );
    const names = new Set([...before!.keys(), ...after!.keys()]);
    return [...names].filter((name) => before!.get(name) !== after!.get(name)).map((name) => `${kind} ${name}`);
  }
  return [
    ...(["scope", "traces", "start"] as const).filter((name) => recorded[name] !== next[name]),
    ...changed(
      "contract",
      ({ contracts }) => contracts,
      (contract) => contract,
    ),
    ...changed(
      "model",
      ({ models }) => models,
      ({ sql, inputs, byDate, key, audits, isView }) => [
        essenceOf(sql),
        inputs,
        byDate,
        key,
        Object.values(audits).map(essenceOf),
        isView,
      ],
    ),
    ...changed(
      "data file",
      ({ seeds }) => seeds,
      ({ file, columns }) => [file.checksum, columns],
    ),
  ];
}

/** Makes this process's view of a lake that it only reads what it would be under the given settings. */
export function assumeSettings(lake: ChainLake, given: GivenSettings): ChainLake {
  lake.documents.assume("settings", mergeSettings(lake, given));
  return lake;
}

/** Records what a writer was given. Resolves to whether that changed anything. */
export async function recordSettings(lake: ChainLake, given: GivenSettings): Promise<boolean> {
  const seeds = await Promise.all(
    (given.seeds ?? []).map(async ({ file, ...seed }) => {
      const key = `_meta/seeds/${file.sha256}.parquet`;
      if (!lake.settings.seeds.some((known) => known.file.key === key))
        await lake.storage.upload(file.key, key, file.sha256);
      return { ...seed, file: { ...file, key } };
    }),
  );
  const written = await lake.documents.update<Settings>("settings", (current) => {
    const next = JSON.parse(JSON.stringify(mergeSettings(lake, { ...given, seeds: given.seeds && seeds })));
    return isDeepStrictEqual(next, current) ? undefined : next;
  });
  return written !== undefined;
}
