export const number = (value) => value.toLocaleString("en-US");

export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const time = (iso) => iso.slice(0, 19).replace("T", " ");

export const monthName = (dt) =>
  new Date(dt).toLocaleString("en-US", { month: "short", year: "numeric", timeZone: "UTC" });

export function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${number(Math.round(seconds / 86_400))} days`;
}

/** Wei as whole coins, with every digit: `"1500000000000000001"` gives `1.500000000000000001`. */
export function coins(wei) {
  const digits = wei.padStart(19, "0");
  return `${number(BigInt(digits.slice(0, -18)))}.${digits.slice(-18)}`.replace(/\.?0*$/, "");
}
