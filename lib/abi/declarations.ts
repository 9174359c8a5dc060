import { UsageError } from "../errors.ts";
import { MAX_DEPTH, type Parameter } from "./event.ts";

/** An event as a JSON ABI would give it, not yet checked, with its place for messages. */
export interface Declaration {
  where: string;
  entry: { name?: unknown; inputs?: unknown; anonymous?: unknown };
}

export const EXAMPLE = "event Transfer(address indexed from, address indexed to, uint256 value)";

const TOKEN = /\/\/.*|#.*|\/\*[\s\S]*?\*\/|[\w$]+|\n|\S/g;
const WORD = /^[\w$]+$/;
const NOT_EVENT = /^(function|constructor|fallback|receive|error|struct|enum)$/;
const MODIFIER = /^(external|public|view|pure|constant|payable|nonpayable|virtual|override|returns)$/;

function tokensOf(text: string): { text: string; line: number }[] {
  let line = 1;
  return (text.match(TOKEN) ?? []).flatMap((token) => {
    line += token.split("\n").length - 1;
    return /^(\n|#|\/[/*])/.test(token) ? [] : [{ text: token, line }];
  });
}

/**
 * Reads human-readable declarations and keeps the events. `placeOf` names a line for a message.
 * The parser in ethers gives neither a line nor a cause, and refuses `anonymous` and parameter names such as `error`.
 */
export function readDeclarations(text: string, placeOf: (line: number) => string): Declaration[] {
  const tokens = tokensOf(text);
  let next = 0;
  const here = () => placeOf((tokens[next] ?? tokens.at(-1)!).line);
  const take = (pattern: RegExp) => (pattern.test(tokens[next]?.text ?? "") ? tokens[next++]!.text : undefined);

  function expect(pattern: RegExp, wanted: string): string {
    const token = take(pattern);
    if (token !== undefined) return token;
    const found = tokens[next] ? JSON.stringify(tokens[next]!.text) : "the end";
    throw new UsageError(`${here()}: expected ${wanted} but found ${found}. Write each event like this: ${EXAMPLE}`);
  }

  function parameter(depth: number): Parameter {
    const isTuple = take(/^tuple$/) !== undefined || tokens[next]?.text === "(";
    const components = isTuple ? parameters(depth + 1) : undefined;
    let type = isTuple ? "tuple" : expect(WORD, "a type");
    if (type === "address") take(/^payable$/);
    while (take(/^\[$/)) type += `[${take(/^\d+$/) ?? ""}${expect(/^\]$/, '"]"')}`;
    const indexed = depth === 0 && take(/^indexed$/) !== undefined;
    return { type, components, indexed, name: take(/^(?!indexed$)[\w$]+$/) ?? "" };
  }

  function parameters(depth: number): Parameter[] {
    if (depth > MAX_DEPTH) throw new UsageError(`${here()}: tuples nest deeper than ${MAX_DEPTH}. Remove this event.`);
    expect(/^\($/, '"("');
    if (take(/^\)$/)) return [];
    const list = [parameter(depth)];
    while (expect(/^[,)]$/, '"," or ")"') === ",") list.push(parameter(depth));
    return list;
  }

  /** Passes over a name, brackets and modifiers and no further, so that a mistyped event after them is still seen. */
  function skipDeclaration(): void {
    take(/^(?!event$)[\w$]+$/);
    for (let open = 0; ; ) {
      if (take(/^[({]$/)) open++;
      else if (open > 0 && take(/^[)}]$/)) open--;
      else if (open > 0) expect(/^(?!event$)./, "a closing bracket");
      else if (!take(MODIFIER)) return;
    }
  }

  const events: Declaration[] = [];
  while (next < tokens.length) {
    if (take(NOT_EVENT)) skipDeclaration();
    else if (!take(/^;$/)) {
      const where = here();
      expect(/^event$/, '"event"');
      const entry = { name: expect(WORD, "a name"), inputs: parameters(0), anonymous: !!take(/^anonymous$/) };
      events.push({ where, entry });
    }
  }
  return events;
}
