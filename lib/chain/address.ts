import { UsageError } from "../errors.ts";
import { keccak } from "./rlp.ts";

/** Lowercase. Mixed case is a checksum, which is there to catch a slip of the hand, so it must be right. */
export function parseAddress(text: string): string {
  const digits = /^0x([0-9a-f]{40})$/i.exec(text.trim())?.[1];
  if (!digits) throw new UsageError(`"${text}" is not an address: that is 0x and 40 hex digits.`);
  const lower = digits.toLowerCase();
  const hash = Buffer.from(keccak(Buffer.from(lower))).toString("hex");
  const checksummed = lower.replace(/[a-f]/g, (letter, at) => (hash[at]! >= "8" ? letter.toUpperCase() : letter));
  if (![lower, lower.toUpperCase(), checksummed].includes(digits)) {
    throw new UsageError(`The address ${text} fails its checksum, so a character is probably wrong. Copy it again.`);
  }
  return `0x${lower}`;
}
