import { withoutQuoted } from "../sql.ts";

const NUMERIC = String.raw`(?:U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|U?INT\d*|SHORT|LONG|SIGNED|DECIMAL|DEC|NUMERIC|BIGNUM|VARINT)\b`;
const TOKEN = new RegExp(String.raw`::\s*${NUMERIC}|\b(?:TRY_)?CAST\s*\(|[()]|\bAS\s+${NUMERIC}`, "gi");

/** A cast to an exact number, in a statement's text. */
export interface Cast {
  /** Where DuckDB's plan places it: at `::`, or at the word CAST. */
  at: number;
  /** Whether it is to `BIGNUM`. */
  widens: boolean;
  /** What to put where, so that the value passes through another type first. */
  through(type: string): [position: number, text: string][];
}

export function castsIn(sql: string): Cast[] {
  const casts: Cast[] = [];
  const open: (RegExpExecArray | undefined)[] = [];
  for (const token of withoutQuoted(sql).matchAll(TOKEN)) {
    const { 0: text, index } = token;
    const [widens, call] = [/(BIGNUM|VARINT)$/i.test(text), open.at(-1)];
    if (text.startsWith("::")) casts.push({ at: index, widens, through: (type) => [[index, `::${type}`]] });
    else if (text.endsWith("(")) open.push(text === "(" ? undefined : token);
    else if (text === ")") open.pop();
    else if (call) {
      const operand = call.index + call[0].length;
      casts.push({
        at: call.index,
        widens,
        through: (type) => [
          [operand, "CAST("],
          [index, `AS ${type}) `],
        ],
      });
    }
  }
  return casts;
}
