import { readdirSync, readFileSync } from "node:fs";
import type { Dataset } from "../../schemas/dataset.ts";
import { RAW_DATASETS, rawTraces } from "../../schemas/raw.ts";
import { creationsDecoder } from "../decoders/creations.ts";
import type { Decoder } from "../decoders/decoder.ts";
import { eventsDecoder } from "../decoders/events.ts";
import { feesDecoder } from "../decoders/fees.ts";
import { swapsDecoder } from "../decoders/swaps.ts";
import { transfersDecoder } from "../decoders/transfers.ts";
import { userOperationsDecoder } from "../decoders/user-operations.ts";
import { digest } from "../digest.ts";
import { Contracts } from "../lake/contracts.ts";
import type { Children, Model, Settings } from "../lake/records.ts";
import { packagePath } from "../package.ts";
import { essenceOf } from "../sql.ts";
import { inOrder, parseModel } from "./model.ts";
import { NAMES_TABLE } from "./tables.ts";

export const RAW_VERSION = "1";

/** A table that has partitions. */
export interface Table {
  layer: "raw" | "decoded" | "curated";
  /** The manifest's `decoder_version`. */
  version: string;
  inputs: readonly string[];
  decoder?: Decoder;
  model?: Model;
}

/** Everything that a chain's settings define. */
export interface Catalog {
  settings: Settings;
  children: Children;
  contracts: Contracts;
  decoders: Decoder[];
  /** Tables and views, each after its inputs. */
  models: Model[];
  /** The declared tables, also those that these settings leave empty. */
  datasets: Map<string, Dataset>;
  /** What a published date must have, each table after its inputs. */
  tables: Map<string, Table>;
}

let builtIns: Model[] | undefined;

export function builtInModels(): Model[] {
  builtIns ??= readdirSync(packagePath("models"))
    .filter((file) => file.endsWith(".sql"))
    .sort()
    .map((file) => parseModel(`models/${file}`, readFileSync(packagePath("models", file), "utf8")));
  return builtIns;
}

export function catalogOf(settings: Settings, children: Children): Catalog {
  const contracts = new Contracts(settings.contracts, children);
  const withAbi = contracts.members.filter(({ contract }) => contract.abis.length > 0);
  const decoders = [transfersDecoder(contracts), feesDecoder, creationsDecoder, userOperationsDecoder, swapsDecoder];
  decoders.push(...withAbi.map((member) => eventsDecoder(member, contracts)));
  const models = inOrder([...builtInModels(), ...settings.models]);

  const tables = new Map<string, Table>();
  const datasets = new Map<string, Dataset>(RAW_DATASETS.map((dataset) => [dataset.name, dataset]));
  for (const name of datasets.keys()) {
    if (settings.traces || name !== rawTraces.name)
      tables.set(name, { layer: "raw", version: RAW_VERSION, inputs: [] });
  }
  for (const decoder of decoders) {
    for (const { dataset, version } of decoder.outputs) {
      datasets.set(dataset.name, dataset);
      tables.set(dataset.name, { layer: "decoded", version, inputs: decoder.inputs, decoder });
    }
  }
  for (const model of models) {
    const hasNothingToName =
      settings.contracts.length === 0 && model.inputs.includes(NAMES_TABLE) && builtInModels().includes(model);
    if (model.isView || hasNothingToName) continue;
    const version = digest([essenceOf(model.sql), model.key, Object.values(model.audits).map(essenceOf)]).slice(0, 10);
    tables.set(model.name, { layer: "curated", version, inputs: model.inputs, model });
  }
  return { settings, children, contracts, decoders, models, datasets, tables };
}
