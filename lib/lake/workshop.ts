import { rmSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { sha256OfFile } from "../files.ts";
import { Scratch } from "../storage/scratch.ts";
import { Engine } from "./engine.ts";
import { QUOTE } from "./lines.ts";
import { ModelEngines } from "./model-engines.ts";
import type { Spooled } from "./tsv.ts";

interface Exporting {
  engine?: Engine;
  hasText?: boolean;
}

/** The temporary files and the DuckDB engines with which one process makes and reads files, for all its chains. */
export class Workshop {
  readonly scratch: Scratch;
  /** For statements that stream. */
  readonly engine: Engine;
  readonly models: ModelEngines;

  constructor(scratchRoot: string, modelMemoryMb?: number) {
    this.scratch = new Scratch(scratchRoot);
    const settings = () => ({ memory_limit: "4GiB", temp_directory: this.scratch.path("spill") });
    this.engine = new Engine(Math.min(8, availableParallelism() + 1), settings);
    this.models = new ModelEngines(this.scratch, modelMemoryMb);
  }

  /** Writes a query's rows as lines. Raw tables have no text that needs quotes. */
  async export(select: string, { engine = this.engine, hasText }: Exporting = {}): Promise<Omit<Spooled, "checksum">> {
    const path = this.scratch.path("tsv");
    const quote = hasText ? QUOTE : "";
    const options = `FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '${quote}', ESCAPE '${quote}', NEW_LINE '\\n'`;
    try {
      return { path, rows: await engine.copy(select, path, options) };
    } catch (error) {
      rmSync(path, { force: true });
      throw error;
    }
  }

  async spool(select: string, options?: Exporting): Promise<Spooled> {
    const exported = await this.export(select, options);
    return { ...exported, checksum: await sha256OfFile(exported.path) };
  }

  async describe(path: string): Promise<{ key: string; bytes: number; sha256: string }> {
    return { key: path, bytes: statSync(path).size, sha256: await sha256OfFile(path) };
  }

  async close(): Promise<void> {
    await Promise.all([this.engine.close(), this.models.close()]);
    this.scratch.close();
  }
}
