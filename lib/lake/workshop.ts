import { rmSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { sha256OfFile } from "../files.ts";
import { Scratch } from "../storage/scratch.ts";
import { Engine } from "./engine.ts";
import { QUOTE } from "./lines.ts";
import type { Spooled } from "./tsv.ts";

/** The temporary files and the DuckDB engines with which one process makes and reads files, for all its chains. */
export class Workshop {
  readonly scratch: Scratch;
  /** For statements that stream. */
  readonly engine: Engine;
  /** For models, which join and sort whole dates, and spill to disk past their memory. */
  readonly modelEngine: Engine;

  constructor(scratchRoot: string) {
    this.scratch = new Scratch(scratchRoot);
    const within = (memory_limit: string) => () => ({ memory_limit, temp_directory: this.scratch.path("spill") });
    this.engine = new Engine(Math.min(8, availableParallelism() + 1), within("4GiB"));
    this.modelEngine = new Engine(2, within("400MiB"));
  }

  /** Writes a query's rows as lines. Only models have text that needs quotes. */
  async export(select: string, isModel = false): Promise<Omit<Spooled, "checksum">> {
    const path = this.scratch.path("tsv");
    const quote = isModel ? QUOTE : "";
    const options = `FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '${quote}', ESCAPE '${quote}', NEW_LINE '\\n'`;
    try {
      return { path, rows: await (isModel ? this.modelEngine : this.engine).copy(select, path, options) };
    } catch (error) {
      rmSync(path, { force: true });
      throw error;
    }
  }

  async spool(select: string, isModel = false): Promise<Spooled> {
    const exported = await this.export(select, isModel);
    return { ...exported, checksum: await sha256OfFile(exported.path) };
  }

  async describe(path: string): Promise<{ key: string; bytes: number; sha256: string }> {
    return { key: path, bytes: statSync(path).size, sha256: await sha256OfFile(path) };
  }

  async close(): Promise<void> {
    await Promise.all([this.engine.close(), this.modelEngine.close()]);
    this.scratch.close();
  }
}
