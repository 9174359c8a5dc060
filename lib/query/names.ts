import { comparedContracts, MONTHLY_VIEW } from "../catalog/named-contracts.ts";
import { UsageError } from "../errors.ts";
import { some } from "../format.ts";
import { addressesOf } from "../lake/contracts.ts";
import type { Engine } from "../lake/engine.ts";
import { literals, wordsIn } from "../sql.ts";
import type { Warehouse } from "./warehouse.ts";

/** A statement in which `contract = 'vault'` finds that name's addresses wherever `contract` is an address. */
export async function withNamesResolved(engine: Engine, warehouse: Warehouse, sql: string): Promise<string> {
  const compared = comparedContracts(sql).filter(({ values }) => values.some((value) => !value.startsWith("0x")));
  if (compared.length === 0) return sql;
  const named = warehouse.chains.flatMap((lake) => lake.settings.contracts.map((contract) => ({ lake, contract })));
  const words = wordsIn(sql);
  const read = warehouse.names.filter((name) => words.has(name));
  const own = warehouse.chains.flatMap(({ settings }) =>
    [...settings.models, ...settings.seeds].map(({ name }) => name),
  );
  const hasMonthly = warehouse.namesFor(sql).includes(MONTHLY_VIEW);
  const isBuiltInAlone =
    read.length > 0 &&
    !read.some((name) => own.includes(name)) &&
    !/\b(values|read_\w+)\b|\.(csv|parquet|json)\b/i.test(sql);

  let resolved = sql;
  for (const { start, end, qualifier, isNegated, values } of compared.reverse()) {
    const unknown = values.find(
      (value) => !value.startsWith("0x") && !named.some(({ contract }) => contract.name === value),
    );
    if (unknown !== undefined && isBuiltInAlone) {
      const known =
        some(
          named.map(({ contract }) => contract.name),
          20,
        ) || "none";
      throw new UsageError(`'${unknown}' is neither an address nor the name of a contract. The names are: ${known}.`);
    }
    // There a name has rows of its own.
    const probe = `DESCRIBE ${sql.slice(0, start)}${qualifier}is_name${sql.slice(end)}`;
    if (hasMonthly && (read.length === 1 || (await engine.rows(probe).then(Boolean, () => false)))) continue;
    const addresses = named
      .filter(({ contract }) => values.includes(contract.name))
      .flatMap(({ lake, contract }) =>
        Array.from(addressesOf(contract, lake.children, Number.MAX_SAFE_INTEGER), ([address]) => address),
      );
    const all = [...values, ...addresses];
    // A short list skips row groups, and a long one would be slow to parse.
    const list = all.length > 100 ? `SELECT unnest(string_split(${literals([all.join()])}, ','))` : literals(all);
    resolved = `${resolved.slice(0, start)}${qualifier}contract ${isNegated ? "NOT " : ""}IN (${list})${resolved.slice(end)}`;
  }
  return resolved;
}
