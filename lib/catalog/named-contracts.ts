import { codeOnly, withoutQuoted } from "../sql.ts";

/** The one built-in view whose `contract` is either an address or a configured name. */
export const MONTHLY_VIEW = "ez_monthly_activity";

const COMPARED = /((?:\w+\.)?)contract\s*(?:(==?|<>|!=)\s*('[^']*')|(NOT\s+)?IN\s*\(((?:\s*'[^']*'\s*,?)+)\))/gi;

export interface ComparedContract {
  start: number;
  end: number;
  /** The table's alias with its dot, or nothing. */
  qualifier: string;
  isNegated: boolean;
  values: string[];
}

/** Each `contract = '…'` and `contract IN ('…')` of a statement. */
export function comparedContracts(sql: string): ComparedContract[] {
  const code = withoutQuoted(sql);
  return [...codeOnly(sql).matchAll(COMPARED)]
    .filter(({ index }) => code[index] !== " " && !/\w/.test(code[index - 1] ?? ""))
    .map(({ index, 0: text, 1: qualifier, 2: operator = "", 3: one, 4: not, 5: several }) => ({
      start: index,
      end: index + text.length,
      qualifier: qualifier!,
      isNegated: Boolean(not) || /[<!]/.test(operator),
      values: Array.from((one ?? several)!.matchAll(/'([^']*)'/g), ([, value]) => value!),
    }));
}
