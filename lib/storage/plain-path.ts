import { lstatSync, mkdirSync, readlinkSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { isAbsolute, join } from "node:path";
import { digest } from "../digest.ts";
import { codeOf, VarveError } from "../errors.ts";

/** Up to the end of the last folder whose name DuckDB or ClickHouse would read as a pattern. */
const PATTERNED = /^.*[[*?{][^/]*/s;

/**
 * A path to the same file that is no pattern, through a link where it has to be. Escaping will not do: DuckDB expands
 * the paths again whenever it copies a part of a plan, and would then read the files of `lake1` for those of `lake[1]`.
 */
export function plainPath(path: string): string {
  const [folder] = (isAbsolute(path) && PATTERNED.exec(path)) || [];
  if (!folder) return path;
  const links = join(tmpdir(), `varve-links-${process.getuid?.() ?? "user"}`);
  const link = join(links, digest(folder));
  if (!lstatSync(link, { throwIfNoEntry: false })) {
    mkdirSync(links, { recursive: true, mode: 0o700 });
    try {
      symlinkSync(folder, link, "junction");
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
  }
  if (readlinkSync(link) !== folder) throw new VarveError(`${link} should lead to ${folder}. Remove it.`);
  return link + path.slice(folder.length);
}
