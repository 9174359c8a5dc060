import { parse } from "node:path";
import { snakeCase } from "../lib/abi/columns.ts";
import type { AbiEvent } from "../lib/abi/event.ts";
import { parseAbi } from "../lib/abi/load.ts";
import { type Standard, surprisingStandard } from "../lib/abi/transfers.ts";
import { parseAddress } from "../lib/chain/address.ts";
import { UsageError } from "../lib/errors.ts";
import { some } from "../lib/format.ts";
import type { Contract } from "../lib/lake/records.ts";
import type { ChainEntry, Config } from "./config.ts";
import { factoryOf } from "./factories.ts";
import { readText } from "./files.ts";
import { parseName } from "./values.ts";
import { expand } from "./variables.ts";

type Entry = NonNullable<ChainEntry["contracts"]>[string];

interface AbiFile {
  events: AbiEvent[];
  standard?: Standard;
}

const addressesOf = (texts: readonly string[] = []): string[] =>
  [...new Set(texts.map((text) => parseAddress(expand(text))))].sort();

function readAbi(path: string): AbiFile {
  const text = readText(path);
  const events = parseAbi(text, path);
  return { events, standard: surprisingStandard(events, text) };
}

/** `rename: { assets: amount }`, or `Deposit.assets` for one event, makes a parameter share the column of its older name. */
function renamed(abis: Contract["abis"], rename: Record<string, string>): Contract["abis"] {
  const keyOf = (text: string): string => text.split(".").map(snakeCase).join(".");
  const names = new Map(Object.entries(rename).map(([old, name]) => [keyOf(old), name]));
  const unused = new Set(names.keys());
  function inEvent(event: AbiEvent): AbiEvent {
    const inputs = event.inputs.map((input) => {
      const key = [`${event.name}.${input.name}`, input.name].map(keyOf).find((each) => names.has(each));
      if (!key) return input;
      unused.delete(key);
      return { ...input, name: names.get(key)! };
    });
    const twice = inputs.find(
      (input, at) =>
        input !== event.inputs[at] && inputs.filter(({ name }) => snakeCase(name) === snakeCase(input.name)).length > 1,
    );
    if (twice)
      throw new UsageError(
        `rename: ${event.name} would have two parameters named ${twice.name}. Name the event too, as in Deposit.assets.`,
      );
    return { ...event, inputs };
  }
  const result = abis.map((abi) => ({ ...abi, events: abi.events.map(inEvent) }));
  if (unused.size === 0) return result;
  const known = abis.flatMap(({ events }) =>
    events.flatMap((event) => event.inputs.map(({ name }) => `${event.name}.${name}`)),
  );
  throw new UsageError(
    `rename: no event has a parameter ${[...unused][0]}. There are: ${some([...new Set(known)], 20) || "none"}.`,
  );
}

function contractOf(
  name: string,
  entry: Entry,
  abiOf: (file: string) => AbiFile,
  named: (name: string) => Contract,
): Contract {
  const files = (entry.abi ?? []).map(({ file, from_block }) => ({ ...abiOf(file), fromBlock: from_block ?? 0 }));
  const abis = files.map(({ events, fromBlock }) => ({ events, fromBlock }));
  const { from_block: fromBlock = 0, deployed_at: deployedAt, symbol, decimals, wrapper, rename } = entry;
  return {
    name,
    addresses: addressesOf(entry.address),
    fromBlock,
    abis: rename ? renamed(abis, rename) : abis,
    factory: entry.factory && factoryOf(entry.factory, named),
    symbol,
    decimals,
    isWrapper: wrapper || undefined,
    standard: entry.standard ?? files.findLast(({ standard }) => standard)?.standard,
    deployedAt,
  };
}

/** A chain's `contracts:`, with their ABIs read. In order of name, so that moving an entry changes nothing. */
export function contractsOf(config: Config, chain: ChainEntry): Contract[] {
  const entries = chain.contracts ?? {};
  const [owners, abis, contracts] = [
    new Map<string, string>(),
    new Map<string, AbiFile>(),
    new Map<string, Contract>(),
  ];
  const abiOf = (file: string): AbiFile => abis.get(file) ?? abis.set(file, readAbi(config.pathOf(file))).get(file)!;
  const located = new WeakSet<Error>();

  function named(name: string, above: readonly string[] = []): Contract {
    if (contracts.has(name)) return contracts.get(name)!;
    if (!Object.hasOwn(entries, name))
      throw new UsageError(`"${name}" is neither an address nor the name of a contract here.`);
    if (above.includes(name)) throw new UsageError(`the factories form a cycle: ${[...above, name].join(" -> ")}.`);
    try {
      const contract = contractOf(name, entries[name]!, abiOf, (other) => named(other, [...above, name]));
      for (const claimed of [snakeCase(name), ...contract.addresses]) {
        if (owners.has(claimed))
          throw new UsageError(
            `${claimed} already belongs to ${owners.get(claimed)}. List a contract once, under one name.`,
          );
        owners.set(claimed, name);
      }
      return contracts.set(name, contract).get(name)!;
    } catch (error) {
      if (error instanceof UsageError && !located.has(error)) {
        error.message = `${config.where("chains", config.chains!.indexOf(chain), "contracts", name)}: ${name}: ${error.message}`;
        located.add(error);
      }
      throw error;
    }
  }
  return Object.keys(entries)
    .sort()
    .map((name) => named(name));
}

/** `--contract [NAME=]ADDRESS` and `--abi FILE`. With no name, a lone contract is named after its ABI's file. */
export function contractsOfFlags(contracts: readonly string[], abiFiles: readonly string[] = []): Contract[] {
  const files = abiFiles.map(readAbi);
  const abis = files.map(({ events }) => ({ events, fromBlock: 0 }));
  const standard = files.findLast((file) => file.standard)?.standard;
  const fileName = contracts.length === 1 && abiFiles[0] ? snakeCase(parse(abiFiles[0]).name) : "";
  return contracts.map((text) => {
    const [address, given] = text.split("=").reverse();
    const addresses = addressesOf([address!]);
    const name = parseName(
      given ?? (/^[a-z]\w{0,39}$/.test(fileName) ? fileName : `contract_${addresses[0]!.slice(-6)}`),
    );
    return { name, addresses, fromBlock: 0, abis, standard };
  });
}
