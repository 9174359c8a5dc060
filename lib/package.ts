import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const root = dirname(createRequire(import.meta.url).resolve("varve/package.json"));

/** A path in the installed package, whether the caller runs from source or from `dist`. */
export const packagePath = (...parts: string[]): string => join(root, ...parts);
