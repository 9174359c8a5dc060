import { parse } from "node:path";
import { snakeCase } from "../lib/abi/columns.ts";
import { parseAbi, parseEvent } from "../lib/abi/load.ts";
import { parseAddress } from "../lib/chain/address.ts";
import { UsageError } from "../lib/errors.ts";
import type { Contract, Factory } from "../lib/lake/records.ts";
import type { ChainEntry, Config } from "./config.ts";
import { readText } from "./files.ts";
import { parseName } from "./values.ts";
import { expand } from "./variables.ts";

type Entry = NonNullable<ChainEntry["contracts"]>[string];

const addressesOf = (texts: readonly string[] = []): string[] =>
  [...new Set(texts.map((text) => parseAddress(expand(text))))].sort();
const abiOf = (path: string, fromBlock = 0): Contract["abis"][number] => ({
  events: parseAbi(readText(path), path),
  fromBlock,
});

function factoryOf({ address, event: declaration, parameter }: NonNullable<Entry["factory"]>): Factory {
  const event = parseEvent(declaration, "factory.event");
  const position = event.inputs.findIndex(({ name }, at) => name === parameter || String(at) === parameter);
  const offered = event.inputs.flatMap(({ name, type }, at) => (type === "address" ? name || String(at) : []));
  if (event.topic0 === null) throw new UsageError("a factory's event cannot be anonymous.");
  if (event.inputs[position]?.type !== "address") {
    throw new UsageError(
      `${event.name} has no address parameter named "${parameter}". It has: ${offered.join(", ") || "none"}.`,
    );
  }
  return { addresses: addressesOf(address), event, parameter: position };
}

/** A chain's `contracts:`, with their ABIs read. In order of name, so that moving an entry changes nothing. */
export function contractsOf(config: Config, chain: ChainEntry): Contract[] {
  const owners = new Map<string, string>();
  const entries = Object.entries(chain.contracts ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.map(([name, entry]) => {
    try {
      const addresses = addressesOf(entry.address);
      for (const claimed of [snakeCase(name), ...addresses]) {
        if (owners.has(claimed))
          throw new UsageError(
            `${claimed} already belongs to ${owners.get(claimed)}. List a contract once, under one name.`,
          );
        owners.set(claimed, name);
      }
      const abis = (entry.abi ?? []).map(({ file, from_block }) => abiOf(config.pathOf(file), from_block));
      const { from_block: fromBlock = 0, symbol, decimals, wrapper } = entry;
      return {
        name,
        addresses,
        fromBlock,
        abis,
        factory: entry.factory && factoryOf(entry.factory),
        symbol,
        decimals,
        isWrapper: wrapper || undefined,
      };
    } catch (error) {
      if (error instanceof UsageError)
        error.message = `${config.where("chains", config.chains!.indexOf(chain), "contracts", name)}: ${name}: ${error.message}`;
      throw error;
    }
  });
}

/** `--contract [NAME=]ADDRESS` and `--abi FILE`. With no name, a lone contract is named after its ABI's file. */
export function contractsOfFlags(contracts: readonly string[], abiFiles: readonly string[] = []): Contract[] {
  const abis = abiFiles.map((path) => abiOf(path));
  const fileName = contracts.length === 1 && abiFiles[0] ? snakeCase(parse(abiFiles[0]).name) : "";
  return contracts.map((text) => {
    const [address, given] = text.split("=").reverse();
    const addresses = addressesOf([address!]);
    const name = parseName(
      given ?? (/^[a-z]\w{0,39}$/.test(fileName) ? fileName : `contract_${addresses[0]!.slice(-6)}`),
    );
    return { name, addresses, fromBlock: 0, abis };
  });
}
