import { UsageError } from "../lib/errors.ts";

/** Fills in `${NAME}` and `${NAME:-default}`. Done when a setting is used, so an unset variable troubles no other command. */
export const expand = (text: string): string =>
  text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_, name: string, fallback?: string) => {
    const value = process.env[name] || fallback;
    if (value === undefined)
      throw new UsageError(`varve.yaml uses \${${name}}, which is not set. Export it, or give the setting as a flag.`);
    return value;
  });
