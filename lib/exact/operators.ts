import type { DuckDBConnection, DuckDBType, DuckDBValue } from "@duckdb/node-api";
import { duckDb } from "../lake/engine.ts";

// DuckDB's BIGNUM adds and subtracts exactly, and turns into a float for all else. These overloads take over where both
// operands are whole numbers, and leave every other type alone.

/** A whole number from its text, also in a float's notation, such as `1e+18`. */
export function wholeOf(text: string): bigint | undefined {
  const [, digits, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const [all, shift] = [BigInt(digits + fraction), Number(exponent) - fraction.length];
  const power = 10n ** BigInt(Math.abs(shift));
  return shift >= 0 ? all * power : all % power === 0n ? all / power : undefined;
}

function required(name: string, text: string): bigint {
  const whole = wholeOf(text);
  if (whole !== undefined) return whole;
  throw new Error(
    `${name} takes whole numbers, and got ${text}. For 0.3% of an amount, write mul_div(amount, 3, 1000).`,
  );
}

const UNITS = { width: 38, scale: 18 };

function units(amount: string, decimals: string): DuckDBValue {
  const scaled = wholeOf(`${required("units", amount)}e${BigInt(UNITS.scale) - required("units", decimals)}`);
  if (scaled !== undefined && abs(scaled) < 10n ** BigInt(UNITS.width))
    return new (duckDb().DuckDBDecimalValue)(scaled, UNITS.width, UNITS.scale);
  throw new Error(
    `units(${amount}, ${decimals}) has more than 20 digits before the point or 18 after it. Filter such rows out, or take a float: amount / 10 ** decimals.`,
  );
}

const abs = (a: bigint): bigint => (a < 0n ? -a : a);
/** As with DuckDB's own integers, a quotient is cut towards zero, and dividing by zero gives null. */
const divide = (a: bigint, b: bigint): bigint | null => (b ? a / b : null);
const remainder = (a: bigint, b: bigint): bigint | null => (b ? a % b : null);
const same = (a: bigint): bigint => a;

const OVERLOADS: Record<string, (...operands: bigint[]) => bigint | null> = {
  ...{ "*": (a, b) => a * b, multiply: (a, b) => a * b, "//": divide, divide, "%": remainder, mod: remainder },
  ...{ abs, "@": abs, round: same, floor: same, ceil: same, ceiling: same, trunc: same },
};

/** Whether a function of a bound plan is one of these, which no other DuckDB has. */
export const isOwnFunction = (name: string, returns: string): boolean =>
  name.startsWith("#") || (Object.hasOwn(OVERLOADS, name) && returns === "BIGNUM");

/** Gives a database the exact operators, `mul_div` and `units`. */
export async function addOperators(connection: DuckDBConnection): Promise<void> {
  const { BIGNUM, DECIMAL, DuckDBScalarFunction, VARCHAR } = duckDb();
  function register(
    name: string,
    operand: DuckDBType,
    returnType: DuckDBType,
    apply: (...operands: never[]) => DuckDBValue,
  ): void {
    const parameterTypes = Array.from({ length: apply.length }, () => operand);
    connection.registerScalarFunction(
      DuckDBScalarFunction.create({
        name,
        returnType,
        parameterTypes,
        mainFunction(info, input, output) {
          try {
            const vectors = parameterTypes.map((_, at) => input.getColumnVector(at));
            for (let row = 0; row < input.rowCount; row++) {
              const operands = vectors.map((vector) => vector.getItem(row));
              output.setItem(row, operands.includes(null) ? null : apply(...(operands as never[])));
            }
            output.flush();
          } catch (error) {
            info.setError((error as Error).message);
          }
        },
      }),
    );
  }
  for (const [name, apply] of Object.entries(OVERLOADS)) register(name, BIGNUM, BIGNUM, apply);
  register("#units", VARCHAR, DECIMAL(UNITS.width, UNITS.scale), units);
  register("#mul_div", VARCHAR, BIGNUM, (a: string, b: string, c: string) =>
    divide(required("mul_div", a) * required("mul_div", b), required("mul_div", c)),
  );
  // As text, so that an operand of any numeric type arrives unchanged.
  await connection.run(`
    CREATE MACRO units(amount, decimals) AS "#units"(amount::VARCHAR, decimals::VARCHAR);
    CREATE MACRO mul_div(a, b, c) AS "#mul_div"(a::VARCHAR, b::VARCHAR, c::VARCHAR)`);
}
