// Readers of one 32-byte word in hex text. Positions count hex digits, and the caller has checked that the word is
// there. A value outside its type's range reads as undefined.

/** Hex digits in a word. */
export const WORD = 64;

/** The widest integer type that is read as a number. Wider ones are decimal text. */
export const NUMBER_BITS = 48;

export type WordReader = (hex: string, at: number) => string | number | boolean | undefined;

/** A sticky pattern tests a word where it lies, faster than a loop over its digits. */
function wordTest(pattern: string): (hex: string, at: number) => boolean {
  const sticky = new RegExp(pattern, "y");
  return (hex, at) => {
    sticky.lastIndex = at;
    return sticky.test(hex);
  };
}

const fitsUnsigned = (bits: number) => wordTest("0".repeat(WORD - bits / 4));
const fitsBool = wordTest(`${"0".repeat(WORD - 1)}[01]`);
const fitsNumber = fitsUnsigned(NUMBER_BITS);
const fitsAddress = fitsUnsigned(160);

/** The last 48 bits of a word. */
function numberAt(hex: string, at: number): number {
  let value = 0;
  for (let i = at + WORD - NUMBER_BITS / 4; i < at + WORD; i++) {
    const code = hex.charCodeAt(i);
    value = value * 16 + (code < 97 ? code - 48 : code - 87);
  }
  return value;
}

const bigintAt = (hex: string, at: number) => BigInt(`0x${hex.slice(at, at + WORD)}`);

/** A length or an offset. One too large for a number is Infinity, which fails every check against the data's size. */
export const sizeAt = (hex: string, at: number): number => (fitsNumber(hex, at) ? numberAt(hex, at) : Infinity);

export const decimalAt = (hex: string, at: number): string =>
  fitsNumber(hex, at) ? String(numberAt(hex, at)) : bigintAt(hex, at).toString();

export const addressAt = (hex: string, at: number): string | undefined =>
  fitsAddress(hex, at) ? `0x${hex.slice(at + 24, at + WORD)}` : undefined;

function unsigned(bits: number): WordReader {
  if (bits === 256) return decimalAt;
  const fits = fitsUnsigned(bits);
  const read = bits <= NUMBER_BITS ? numberAt : decimalAt;
  return (hex, at) => (fits(hex, at) ? read(hex, at) : undefined);
}

function signed(bits: number): WordReader {
  const padding = WORD - bits / 4;
  const isPositive = wordTest(`${"0".repeat(padding)}[0-7]`);
  const isNegative = wordTest(`${"f".repeat(padding)}[89a-f]`);
  const positive = bits <= NUMBER_BITS ? numberAt : decimalAt;
  const negative: WordReader =
    bits <= NUMBER_BITS
      ? (hex, at) => numberAt(hex, at) - 2 ** NUMBER_BITS
      : (hex, at) => BigInt.asIntN(256, bigintAt(hex, at)).toString();
  return (hex, at) => (isPositive(hex, at) ? positive(hex, at) : isNegative(hex, at) ? negative(hex, at) : undefined);
}

function fixedBytes(size: number): WordReader {
  const isPadding = wordTest("0".repeat(WORD - 2 * size));
  return (hex, at) => (isPadding(hex, at + 2 * size) ? `0x${hex.slice(at, at + 2 * size)}` : undefined);
}

/** Vyper's `decimal` is `fixed168x10`: an `int168` with ten decimal places. */
export function fixedPointOf(type: string): { integer: string; places: number } | undefined {
  const [, sign, bits, places] = /^(u?)fixed(\d+)x([1-9]|[1-7]\d|80)$/.exec(type) ?? [];
  return bits ? { integer: `${sign}int${bits}`, places: Number(places) } : undefined;
}

function fixedPoint(read: WordReader, places: number): WordReader {
  return (hex, at) =>
    read(hex, at)
      ?.toString()
      .replace(/\d+/, (digits) => {
        const padded = digits.padStart(places + 1, "0");
        return `${padded.slice(0, -places)}.${padded.slice(-places)}`;
      });
}

/** The reader for a canonical type that fills one word: `wordReader("int24")(topic, 2)` gives `-887272`. */
export function wordReader(type: string): WordReader {
  const fixed = fixedPointOf(type);
  if (fixed) return fixedPoint(wordReader(fixed.integer), fixed.places);
  if (type === "address") return addressAt;
  if (type === "bool") return (hex, at) => (fitsBool(hex, at) ? hex[at + WORD - 1] === "1" : undefined);
  // An external function is an address and a selector.
  if (type === "function") return fixedBytes(24);
  if (type.startsWith("bytes")) return fixedBytes(Number(type.slice(5)));
  return type.startsWith("uint") ? unsigned(Number(type.slice(4))) : signed(Number(type.slice(3)));
}
