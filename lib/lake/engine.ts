import { createRequire } from "node:module";
import type { DuckDBConnection, DuckDBInstance, Json } from "@duckdb/node-api";
import pLimit, { type LimitFunction } from "p-limit";
import { literal } from "../sql.ts";

/** Loaded on first use, and by `require`, since `import` would scan each of its hundred files for names first. */
export const duckDb = (): typeof import("@duckdb/node-api") => createRequire(import.meta.url)("@duckdb/node-api");

/**
 * A DuckDB in memory that downloads nothing and keeps UTC. By default each statement gets one thread, so that its
 * bytes cannot depend on scheduling; the cores are filled by running several at once.
 */
export class Engine {
  readonly #settings: () => Record<string, string>;
  readonly #limit: LimitFunction;
  readonly #connections: DuckDBConnection[] = [];
  readonly #idle: DuckDBConnection[] = [];
  readonly #running = new Set<Promise<unknown>>();
  readonly #setUp?: (connection: DuckDBConnection) => Promise<void>;
  #instance?: Promise<DuckDBInstance>;
  #settingUp?: Promise<void>;

  /** `setUp` is run once, before any statement. */
  constructor(
    statementsAtOnce: number,
    settings: () => Record<string, string>,
    setUp?: (connection: DuckDBConnection) => Promise<void>,
  ) {
    this.#setUp = setUp;
    this.#limit = pLimit(statementsAtOnce);
    this.#settings = settings;
  }

  /** Loading takes a tenth of a second, which a caller may want to spend while it waits for something else. */
  async start(): Promise<DuckDBInstance> {
    this.#instance ??= duckDb().DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      // It would keep every file that was read, up to the memory limit.
      enable_external_file_cache: "false",
      threads: "1",
      ...this.#settings(),
    });
    return this.#instance;
  }

  async #connect(): Promise<DuckDBConnection> {
    const connection = await (await this.start()).connect();
    this.#connections.push(connection);
    await connection.run("SET TimeZone = 'UTC'");
    this.#settingUp ??= this.#setUp?.(connection);
    await this.#settingUp;
    return connection;
  }

  use<Result>(work: (connection: DuckDBConnection) => Promise<Result>): Promise<Result> {
    const result = this.#limit(async () => {
      const connection = this.#idle.pop() ?? (await this.#connect());
      return work(connection).finally(() => this.#idle.push(connection));
    });
    const forget = (): boolean => this.#running.delete(settled);
    const settled = result.then(forget, forget);
    this.#running.add(settled);
    return result;
  }

  rows<Row = Record<string, Json>>(sql: string): Promise<Row[]> {
    return this.use(async (connection) => (await connection.runAndReadAll(sql)).getRowObjectsJson() as Row[]);
  }

  /** Resolves to the number of rows written. */
  copy(select: string, path: string, options: string): Promise<number> {
    return this.use(
      async (connection) => (await connection.run(`COPY (${select}) TO ${literal(path)} (${options})`)).rowsChanged,
    );
  }

  interrupt(): void {
    for (const connection of this.#connections) connection.interrupt();
  }

  /** Waits for the statements under way, since a process that exits during one may crash. */
  async close(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
    for (const connection of this.#connections.splice(0)) connection.closeSync();
    this.#idle.length = 0;
    (await this.#instance)?.closeSync();
    this.#instance = this.#settingUp = undefined;
  }
}
