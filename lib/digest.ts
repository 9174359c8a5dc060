import { hash } from "node:crypto";

/** A short fingerprint of plain data. */
export const digest = (value: unknown): string => hash("sha256", JSON.stringify(value)).slice(0, 16);
