import { hash } from "node:crypto";
import type { Catalog } from "../catalog/catalog.ts";
import { isContractsTable } from "../catalog/tables.ts";
import { emptyPartition } from "./partitions.ts";
import type { Day, Model } from "./records.ts";

const latestContracts = new WeakMap<Catalog, { key: string; json: string }>();

/** Dates between which no contract began and no child was born share this, since it takes a look at every contract. */
function contractsJson(catalog: Catalog, through: number): string {
  const { settings, coverage } = catalog;
  const begun = settings.contracts.filter(({ fromBlock }) => fromBlock <= through);
  const key = `${begun.length} ${coverage.present(through)}`;
  if (latestContracts.get(catalog)?.key !== key) {
    const rows = begun.map((contract) => {
      const { name, symbol, decimals, isWrapper } = contract;
      return [name, symbol, decimals, isWrapper, coverage.fingerprint(contract, through)];
    });
    latestContracts.set(catalog, { key, json: JSON.stringify(rows) });
  }
  return latestContracts.get(catalog)!.json;
}

/** The fingerprint of all that a model's partition is made from, once its inputs are built. */
export function modelInputs(model: Model, day: Day, catalog: Catalog): string {
  // A checksum covers values but not the names of their columns, so what decides those counts too.
  function fingerprintOf(input: string): unknown {
    const seed = catalog.settings.seeds.find(({ name }) => name === input);
    const dated = seed?.byDate?.[model.byDate?.[input] ?? ""];
    if (seed) return dated ? [dated.checksums[day.dt], seed.columns, dated.column] : [seed.file.checksum, seed.columns];
    const table = catalog.tables.get(input);
    const { version, built } = day.partitions[input] ?? (table?.contract ? emptyPartition(day, table.version) : {});
    return [built?.checksum, version, built?.inputs];
  }
  const inputs = model.inputs.map((input) =>
    isContractsTable(input) ? contractsJson(catalog, day.span!.to) : JSON.stringify(fingerprintOf(input)),
  );
  return hash("sha256", `["${catalog.tables.get(model.name)!.version}",[${inputs}]]`).slice(0, 16);
}
