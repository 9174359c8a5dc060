import type { AbiEvent, Parameter } from "../lib/abi/event.ts";
import { parseEvent } from "../lib/abi/load.ts";
import { parseAddress } from "../lib/chain/address.ts";
import { UsageError } from "../lib/errors.ts";
import { factoryKey } from "../lib/lake/contracts.ts";
import type { Birth, Contract, Factory } from "../lib/lake/records.ts";
import { expand } from "./variables.ts";

interface Entry {
  address: string[];
  event: string[];
  parameter: string[];
}

const keyOf = ({ name }: Parameter, at: number, siblings: readonly Parameter[]): string | number =>
  name && siblings.filter((other) => other.name === name).length === 1 ? name : at;

/** Each way to an address among `parameters`: as a user writes it, by name or position, and as the decoder keys it. */
function* addressPaths(
  parameters: readonly Parameter[],
): Generator<{ written: string[][]; keys: (string | number)[]; at: number }> {
  for (const [at, parameter] of parameters.entries()) {
    const step = { written: [[parameter.name || `${at}`, `${at}`]], keys: [keyOf(parameter, at, parameters)], at };
    // An indexed array or struct leaves only its hash.
    if (parameter.type === "address" || (/^address\[/.test(parameter.type) && !parameter.indexed)) yield step;
    for (const inner of parameter.indexed ? [] : addressPaths(parameter.components ?? []))
      yield { at, written: [...step.written, ...inner.written], keys: [...step.keys, ...inner.keys] };
  }
}

function placeOf(event: AbiEvent, parameter: string): Pick<Birth, "parameter" | "path"> | undefined {
  const steps = parameter.replaceAll("[]", "").split(".");
  const found = [...addressPaths(event.inputs)].find(
    ({ written }) => written.length === steps.length && written.every((names, at) => names.includes(steps[at]!)),
  );
  return found && { parameter: found.at, ...(found.keys.length > 1 && { path: found.keys.slice(1) }) };
}

function birthsIn(
  { address, event: declarations, parameter: parameters }: Entry,
  named: (name: string) => Contract,
): Birth[] {
  const texts = address.map(expand);
  const contracts = texts.filter((text) => /^[a-z]/i.test(text) && !/^[\da-f]{40}$/i.test(text)).map(named);
  const listed = texts.filter((text) => !contracts.some(({ name }) => name === text)).map(parseAddress);
  const addresses = [...new Set([...listed, ...contracts.flatMap((contract) => contract.addresses)])].sort();
  const parents = contracts.filter(({ factory }) => factory).map(factoryKey);
  const events = declarations.map((declaration) => parseEvent(declaration, "factory.event"));
  if (events.some(({ topic0 }) => topic0 === null)) throw new UsageError("a factory's event cannot be anonymous.");
  function refuse(event: AbiEvent, parameter: string): never {
    const offered = Array.from(addressPaths(event.inputs), ({ written }) => written.map(([name]) => name).join("."));
    throw new UsageError(
      `${event.name} has no address parameter named "${parameter}". It has: ${offered.join(", ") || "none"}.`,
    );
  }
  for (const parameter of parameters)
    if (!events.some((event) => placeOf(event, parameter))) refuse(events[0]!, parameter);
  return events.flatMap((event) => {
    const places = parameters.flatMap((parameter) => placeOf(event, parameter) ?? []);
    if (places.length === 0) refuse(event, parameters[0]!);
    return places.map((place) => ({ addresses, event, ...place, ...(parents.length > 0 && { parents }) }));
  });
}

/** A contract's `factory:`. `named` gives the contract that an `address:` names. */
export function factoryOf(entries: readonly Entry[], named: (name: string) => Contract): Factory {
  const [first, ...more] = entries.flatMap((entry) => birthsIn(entry, named));
  return { ...first!, ...(more.length > 0 && { more }) };
}
