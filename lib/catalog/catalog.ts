import { readdirSync, readFileSync } from "node:fs";
import type { Dataset } from "../../schemas/dataset.ts";
import { RAW_DATASETS, rawTraces } from "../../schemas/raw.ts";
import { snakeCase } from "../abi/columns.ts";
import { type Contract as Abis, tableNames } from "../abi/tables.ts";
import { creationsDecoder } from "../decoders/creations.ts";
import { type Decoder, LOG_INPUTS } from "../decoders/decoder.ts";
import { eventsDecoder } from "../decoders/events.ts";
import { feesDecoder } from "../decoders/fees.ts";
import { swapsDecoder } from "../decoders/swaps.ts";
import { Tokens } from "../decoders/tokens.ts";
import { transfersDecoder } from "../decoders/transfers.ts";
import { userOperationsDecoder } from "../decoders/user-operations.ts";
import { digest } from "../digest.ts";
import { Children } from "../lake/children.ts";
import { birthsOf, Contracts } from "../lake/contracts.ts";
import { Coverage } from "../lake/coverage.ts";
import { layoutOf, PARQUET } from "../lake/layout.ts";
import type { Contract, Model, Settings } from "../lake/records.ts";
import { packagePath } from "../package.ts";
import { essenceOf } from "../sql.ts";
import { inOrder, parseModel } from "./model.ts";
import { NAMES_TABLE } from "./tables.ts";

/** A table that has partitions. */
export interface Table {
  layer: "raw" | "decoded" | "curated";
  /** The manifest's `decoder_version`. */
  version: string;
  /** What each of its files should have as its `layout`. */
  layout: string;
  inputs: readonly string[];
  dataset?: Dataset;
  decoder?: Decoder;
  /** For a table of a contract's events. */
  contract?: Contract;
  model?: Model;
}

const RAW_VERSION = "1";
/** Raise it when the same SQL gives other numbers. The built-in models use none of varve's own operators. */
const ARITHMETIC_REVISION = 1;

export const RAW_TABLES = new Map(
  RAW_DATASETS.map((dataset): [string, Table] => [
    dataset.name,
    { layer: "raw", version: RAW_VERSION, layout: layoutOf(dataset).fingerprint, inputs: [], dataset },
  ]),
);

/** Nothing of it is worked out until it is asked for, since a command touches few of thousands. */
class DecodedTable implements Table {
  readonly layer = "decoded";
  readonly contract?: Contract;
  readonly #name: string;
  readonly #decoder: () => Decoder;

  constructor(name: string, decoder: () => Decoder, contract?: Contract) {
    this.#name = name;
    this.#decoder = decoder;
    this.contract = contract;
  }

  get decoder(): Decoder {
    return this.#decoder();
  }

  get #output(): Decoder["outputs"][number] {
    return this.decoder.outputs.find(({ dataset }) => dataset.name === this.#name)!;
  }

  get dataset(): Dataset {
    return this.#output.dataset;
  }

  get version(): string {
    return this.#output.version;
  }

  get layout(): string {
    return layoutOf(this.dataset).fingerprint;
  }

  get inputs(): string[] {
    return this.contract ? LOG_INPUTS : this.decoder.inputs;
  }
}

let builtIns: Model[] | undefined;

export function builtInModels(): Model[] {
  builtIns ??= readdirSync(packagePath("models"))
    .filter((file) => file.endsWith(".sql"))
    .sort()
    .map((file) => parseModel(`models/${file}`, readFileSync(packagePath("models", file), "utf8")));
  return builtIns;
}

/** Everything that a chain's settings define. */
export class Catalog {
  readonly settings: Settings;
  readonly children: Children;
  readonly contracts: Contracts;
  readonly coverage: Coverage;
  readonly tokens: Tokens;
  /** Those that read every contract's logs. */
  readonly decoders: Decoder[];
  /** Tables and views, each after its inputs. */
  readonly models: Model[];
  /** What a published date must have, each table after its inputs. */
  readonly tables = new Map<string, Table>();
  /** The names in `tables` that are not of a contract's events. A date's record lists these even when they are empty. */
  readonly fixed: string[] = [];
  readonly #decoders = new Map<Contract, Decoder>();

  constructor(chainId: number, settings: Settings, children = new Children()) {
    this.settings = settings;
    this.children = children;
    this.contracts = new Contracts(settings.contracts, children);
    this.coverage = new Coverage(settings, children);
    this.tokens = new Tokens(chainId, this.contracts);
    const transfers = transfersDecoder(this.tokens, this.coverage);
    this.decoders = [transfers, feesDecoder, creationsDecoder, userOperationsDecoder, swapsDecoder];
    this.models = inOrder([...builtInModels(), ...settings.models]);

    const add = (name: string, table: Table): void => {
      this.tables.set(name, table);
      if (!table.contract) this.fixed.push(name);
    };
    for (const [name, table] of RAW_TABLES) if (settings.traces || name !== rawTraces.name) add(name, table);
    for (const decoder of this.decoders) add(decoder.id, new DecodedTable(decoder.id, () => decoder));
    for (const contract of settings.contracts) {
      const decoder = (): Decoder => this.decoderOf(contract);
      for (const name of this.tablesOf(contract)) add(name, new DecodedTable(name, decoder, contract));
    }
    for (const model of this.models) {
      const hasNothingToName =
        settings.contracts.length === 0 && model.inputs.includes(NAMES_TABLE) && builtInModels().includes(model);
      if (model.isView || hasNothingToName) continue;
      const { sql, key, audits, inputs } = model;
      const arithmetic = builtInModels().includes(model) ? [] : [ARITHMETIC_REVISION];
      const version = digest([essenceOf(sql), key, Object.values(audits).map(essenceOf), ...arithmetic]).slice(0, 10);
      // A model's columns take their types from those of its inputs.
      const layout = digest([PARQUET, inputs.map((input) => this.table(input)?.layout)]).slice(0, 8);
      add(model.name, { layer: "curated", version, layout, inputs, model });
    }
  }

  /** Also `raw_traces` when traces are off, since those that were paid for stay. */
  table(name: string): Table | undefined {
    return this.tables.get(name) ?? RAW_TABLES.get(name);
  }

  /** A factory's events, as the ABI of `<name>_factory`, unless the user has listed a contract under that name. */
  #factoryAbi(contract: Contract): Abis {
    const name = `${contract.name}_factory`;
    const isOwn =
      contract.factory && !this.settings.contracts.some((other) => snakeCase(other.name) === snakeCase(name));
    return { name, abis: isOwn ? [{ events: birthsOf(contract).map(({ event }) => event), fromBlock: 0 }] : [] };
  }

  tablesOf(contract: Contract): string[] {
    return [...tableNames(contract), ...(contract.factory ? tableNames(this.#factoryAbi(contract)) : [])];
  }

  decoderOf(contract: Contract): Decoder {
    if (!this.#decoders.has(contract))
      this.#decoders.set(contract, eventsDecoder(contract, this.#factoryAbi(contract), this));
    return this.#decoders.get(contract)!;
  }
}
