import { UsageError } from "../errors.ts";
import type { Engine } from "../lake/engine.ts";
import { literal, withoutQuoted } from "../sql.ts";
import { castsIn } from "./casts.ts";
import { isOwnFunction, wholeOf } from "./operators.ts";

interface SqlType {
  id: string;
  type_info?: { width: number; scale: number };
}

/** An expression of a bound plan. */
interface Bound {
  expression_class: string;
  query_location: number;
  return_type: SqlType;
  name?: string;
  child?: Bound;
  children?: Bound[];
}

export interface Exact {
  sql: string;
  /** Whether it uses an operator that no other DuckDB has. */
  needsOperators: boolean;
  /** Whether it mixes DECIMAL with BIGNUM, which fails at the first row. */
  hasMissingCast?: boolean;
  /** Where it turns a float into a type with more digits than a float has, if it does. */
  widensFloatAt?: number;
}

/** A statement that would give an amount as a float, though nobody asked for one. */
export class InexactError extends UsageError {
  readonly position: number;

  constructor(message: string, position: number) {
    super(message);
    this.position = position;
  }
}

const isFloat = ({ id }: SqlType): boolean => id === "DOUBLE" || id === "FLOAT";
const isWhole = ({ id, type_info }: SqlType): boolean =>
  /INT|BIGNUM/.test(id) || (id === "DECIMAL" && type_info!.scale === 0);
const isWide = ({ id, type_info }: SqlType): boolean => /HUGEINT|BIGNUM/.test(id) || (type_info?.width ?? 0) > 18;
const WHOLE_RESULT = /^([-+*%]|\/\/|add|subtract|multiply|divide|mod|round|trunc|product)$/;
const ASKS_FOR_FLOAT = /^(::\s*|(TRY_)?CAST\s*\(.*?\bAS\s+)(DOUBLE|FLOAT|REAL)/is;

/** Nothing for a statement that does not bind, which will say so itself, or that DuckDB cannot describe. */
async function expressionsOf(engine: Pick<Engine, "rows">, sql: string): Promise<Bound[] | undefined> {
  const [row] = await engine.rows<{ plan: string }>(
    `SELECT json_serialize_plan(${literal(sql)}, optimize := false) AS plan`,
  );
  const found: Bound[] = [];
  const { error, error_type } = JSON.parse(row!.plan, (_, node) => {
    if (node?.expression_class) node.return_type ??= node.value?.type ?? { id: "BOOLEAN" };
    if (/^BOUND_(CAST|FUNCTION|AGGREGATE)$/.test(node?.expression_class)) found.push(node);
    return node;
  });
  return error && error_type === "not implemented" ? undefined : found;
}

/**
 * A user's statement, with what DuckDB would get wrong on 256-bit amounts put right or refused. `wrap` gives the
 * statement that it is bound in, which starts with `sql` or ends with it, but for closing brackets.
 */
export async function exactSql(
  engine: Pick<Engine, "rows">,
  sql: string,
  wrap = (body: string): string => body,
): Promise<Exact> {
  const whole = wrap(sql);
  const expressions = await expressionsOf(engine, whole);
  const [bytes, start] = [Buffer.from(whole), whole.lastIndexOf(sql)];
  /** A place in a view that the statement reads may fall anywhere, and then matches nothing here. */
  const positionOf = ({ query_location }: Bound): number =>
    bytes.toString("utf8", 0, Math.min(query_location, bytes.length)).length - start;
  const [code, casts] = [withoutQuoted(sql), expressions?.filter(({ child }) => child) ?? []];
  const edits: [position: number, text: string, replaced?: number][] = [];

  // Its own casts from BIGNUM fail, give null or wrap around, and it has none from DECIMAL. Through text all are right.
  for (const { at, widens, through } of castsIn(sql)) {
    const sources = casts.filter((cast) => positionOf(cast) === at).map(({ child }) => child!.return_type.id);
    if (widens && sources.includes("DECIMAL")) edits.push(...through("HUGEINT"));
    else if (!widens && (!expressions || sources.includes("BIGNUM"))) edits.push(...through("VARCHAR"));
  }
  // Compared with an amount, 1e25 means 10^25 and not the float next to it.
  for (const cast of casts.filter(
    ({ child, return_type }) => isFloat(child!.return_type) && return_type.id === "BIGNUM",
  )) {
    const at = positionOf(cast);
    const [text = ""] =
      cast.child!.expression_class === "BOUND_CONSTANT" ? (/^[\d.]+e\+?\d+/i.exec(code.slice(at)) ?? []) : [];
    if (wholeOf(text) !== undefined && !edits.some(([other]) => other === at))
      edits.push([at, `'${wholeOf(text)}'::BIGNUM`, text.length]);
  }
  for (const call of expressions ?? []) {
    const { name = "", children = [], return_type } = call;
    const sources = children.map((operand) =>
      operand.child && !ASKS_FOR_FLOAT.test(code.slice(positionOf(operand)))
        ? operand.child.return_type
        : operand.return_type,
    );
    if (!WHOLE_RESULT.test(name) || !isFloat(return_type) || !sources.every(isWhole) || !sources.some(isWide)) continue;
    const advice = sources.some(({ id }) => id === "DECIMAL")
      ? "Cast the DECIMAL operand first, as in x::BIGNUM"
      : "For an exact result use *, //, % or mul_div(a, b, c) on BIGNUM";
    const cause = `${name} on ${sources.map(({ id }) => id).join(" and ")} would lose digits in a float`;
    throw new InexactError(`${cause}. ${advice}, or ask for a float with x::DOUBLE.`, positionOf(call));
  }

  const widening = casts.find(
    (cast) =>
      isFloat(cast.child!.return_type) && isWide(cast.return_type) && !edits.some(([at]) => at === positionOf(cast)),
  );
  return {
    sql: edits
      .sort(([a], [b]) => b - a)
      .reduce((text, [at, inserted, replaced = 0]) => text.slice(0, at) + inserted + text.slice(at + replaced), sql),
    needsOperators: expressions?.some(({ name, return_type }) => name && isOwnFunction(name, return_type.id)) ?? false,
    hasMissingCast: casts.some(
      ({ child, return_type }) => child!.return_type.id === "DECIMAL" && return_type.id === "BIGNUM",
    ),
    widensFloatAt: widening && positionOf(widening),
  };
}
