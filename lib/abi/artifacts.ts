// Finds the ABI in the files that compilers, frameworks and explorers write.
import { parse } from "yaml";
import { messageOf, UsageError } from "../errors.ts";
import { some } from "../format.ts";

/** As deep as solc's standard output has it: `contracts.<file>.<name>.abi`, and one more in a build-info file. */
const DEEPEST = 5;
/** `export const abi = [ … ] as const`, as viem, wagmi and Ponder keep it. */
const MODULE = /(?:\bconst\s+[\w$]+[^=\n]*=|\bexport\s+default)\s*(\[[\s\S]*?\])\s*(?:as\s+const|;|$)/g;
/** What `solc --abi` prints. */
const PRINTED = /^=+ (.+) =+\s+Contract JSON ABI\s+(\[.*\])/gm;

type Found = [name: string, entries: unknown[]];

export const fieldsOf = (value: unknown) => Object(value) as Record<string, unknown>;

function parseJson(text: string, source: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    const reason = messageOf(cause).replace(/\s+/g, " ");
    const position = /at position (\d+)/.exec(reason)?.[1];
    const line = position ? `, line ${text.slice(0, Number(position)).split("\n").length}` : "";
    throw new UsageError(`${source}${line}: broken JSON (${reason}). Mend it, or save the ABI again.`, { cause });
  }
}

/** A JavaScript literal of lists, objects and strings is YAML too. */
function parseLiteral(text: string, source: string): unknown[] {
  try {
    return parse(
      text
        .replace(/\r/g, "\n")
        .replace(/^[ \t]*\/\/.*/gm, "")
        .replace(/(\w):(?=\S)/g, "$1: "),
      { logLevel: "error" },
    );
  } catch (cause) {
    throw new UsageError(`${source}: the ABI in this module is not a plain literal. Save it as JSON.`, { cause });
  }
}

/** Every `abi` in a document. Explorers and older compilers give it as text. */
function* abisIn(value: unknown, name: string, source: string, depth = 0): Generator<Found> {
  const fields = value && typeof value === "object" && depth < DEEPEST ? Object.entries(value) : [];
  const [key, own] =
    fields.find(([key, item]) => /^abi$/i.test(key) || (key === "result" && typeof item === "string")) ?? [];
  const entries = typeof own === "string" ? parseJson(own, `${source}, "${key}"`) : own;
  if (Array.isArray(entries)) yield [name, entries];
  else for (const [inner, item] of fields) yield* abisIn(item, inner, source, depth + 1);
}

function documentAbis(text: string, source: string): Found[] {
  const json = parseJson(text, source);
  const { result, status, message } = fieldsOf(json);
  if (status === "0") {
    throw new UsageError(
      `${source}: this is Etherscan's failure reply (${JSON.stringify(result || message)}), not an ABI. ` +
        "Check the API key and that the contract is verified, then download it again.",
    );
  }
  const found: Found[] = Array.isArray(json) ? [["", json]] : [...abisIn(json, "", source)];
  if (found.length > 0) return found;
  throw new UsageError(
    `${source}: this JSON holds no ABI. Give an array, an artifact with an "abi" array, or Etherscan's getabi reply.`,
  );
}

const eventsIn = ([, entries]: Found): string[] =>
  entries.map(fieldsOf).flatMap(({ type, name }) => (type === "event" ? String(name) : []));

/**
 * The entries of a file's ABI, or nothing for a file of `event …` lines. A compiler lists a contract's bases and
 * interfaces beside it, so of several ABIs the one is taken that has the events of all.
 */
export function abiEntries(text: string, source: string): unknown[] | undefined {
  const found: Found[] = /^\s*[[{]/.test(text)
    ? documentAbis(text, source)
    : [
        ...Array.from(
          text.matchAll(PRINTED),
          ([, name, json]): Found => [name!, parseJson(json!, source) as unknown[]],
        ),
        ...Array.from(
          text.matchAll(MODULE),
          ([whole, list]): Found => [whole.split(/\s+/)[1]!, parseLiteral(list!, source)],
        ),
      ];
  const names = new Set(found.flatMap(eventsIn));
  const whole = found.filter((each) => new Set(eventsIn(each)).size === names.size);
  if (found.length === 0 || whole.length > 0) return whole.sort((a, b) => b[1].length - a[1].length)[0]?.[1];
  const contracts = found.filter((each) => eventsIn(each).length > 0).map(([name]) => name);
  throw new UsageError(
    `${source}: it holds the ABIs of several contracts: ${some(contracts)}. Give a file with only one.`,
  );
}
