import { statSync } from "node:fs";
import { UsageError } from "../lib/errors.ts";
import { readText } from "./files.ts";

export const VARIABLE = /\$\{(\w+)(?::-([^}]*))?\}/g;

/** Sets the variables of a `.env` file that are not set already. A folder of that name is Python's. */
export async function loadVariables(path: string): Promise<void> {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory() !== false) return;
  // Node 20's own parser loses the variable after a line of spaces.
  const { parse } = await import("dotenv");
  for (const [name, value] of Object.entries(parse(readText(path)))) process.env[name] ??= value;
}

/** Fills in `${NAME}` and `${NAME:-default}`. Done when a setting is used, so an unset variable troubles no other command. */
export const expand = (text: string): string =>
  text.replace(VARIABLE, (_, name: string, fallback?: string) => {
    const value = process.env[name] || fallback;
    if (value === undefined)
      throw new UsageError(
        `varve.yaml uses \${${name}}, which is not set. Export it, put it in .env beside that file, or give the setting as a flag.`,
      );
    return value;
  });
