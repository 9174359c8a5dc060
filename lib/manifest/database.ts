import { readdirSync, readFileSync } from "node:fs";
import pg, { type Pool, type PoolClient } from "pg";
import { codeOf, messageOf, OutageError, UsageError, VarveError } from "../errors.ts";
import { packagePath } from "../package.ts";
import { hostOf, keepUrlSecret } from "../secrets.ts";

/** The first half of each advisory lock's key: "varv". */
const LOCK_SPACE = 0x76617276;
/** A paused process must not keep its locks. Set for each transaction, since PgBouncer refuses it at start-up. */
const BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 600000";
/** SQLSTATE classes that say that the server is away or busy: connection, rollback, resources, shutdown. */
const PASSING = /^(08|40|53|57|25P03)/;

/** How a connection fails, by a system call's code or in the driver's words. Other errors come from a caller's own work. */
const LOST_CODE = /^E(CONN|AI_|NOTFOUND|HOST|NET|PIPE|TIMEDOUT|ADDR)|CERT|^ERR_(TLS|SSL)/;
const LOST_WORDS = /connect|timeout|ssl|sasl/i;

export class MissingTableError extends VarveError {}

export type Session = Pick<PoolClient, "query">;

/** The Postgres that mirrors the manifest and holds the served tier. The lake never depends on it. */
export class Database {
  readonly #pool: Pool;
  /** For messages. */
  readonly name: string;

  constructor(url: string) {
    keepUrlSecret(url);
    if (!/^postgres(ql)?:$/.test(URL.parse(url)?.protocol ?? "")) {
      throw new UsageError("--db (DATABASE_URL) must be a URL such as postgres://user:password@host:5432/database.");
    }
    this.name = `Postgres at ${hostOf(url) || "its socket"}`;
    const timeouts = { connectionTimeoutMillis: 5000, keepAlive: true, keepAliveInitialDelayMillis: 10_000 };
    this.#pool = new pg.Pool({ connectionString: url, application_name: "varve", max: 20, ...timeouts });
    // A connection that breaks while idle is replaced, and one in use fails its own query.
    this.#pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  }

  #explain(error: unknown): unknown {
    const isServer = error instanceof pg.DatabaseError;
    const isLost = LOST_CODE.test(String(codeOf(error))) || LOST_WORDS.test(messageOf(error));
    if (error instanceof VarveError || !(isServer || isLost)) return error;
    const failure = `${this.name}: ${messageOf(error)}.`;
    if (codeOf(error) === "42P01")
      return new MissingTableError(`${failure} Run varve project --rebuild to make the tables again.`);
    const advised = `${failure} Check --db or DATABASE_URL.`;
    return isServer && !PASSING.test(error.code ?? "") ? new VarveError(advised) : new OutageError("database", advised);
  }

  /** With a `lock`, no other transaction that names the same one runs at the same time. */
  async transaction<Value>(work: (session: Session) => Promise<Value>, lock?: string): Promise<Value> {
    let client: PoolClient | undefined;
    try {
      client = await this.#pool.connect();
      await client.query(
        lock ? `${BEGIN}; SELECT pg_advisory_xact_lock(${LOCK_SPACE}, hashtext(${pg.escapeLiteral(lock)}))` : BEGIN,
      );
      const value = await work(client);
      await client.query("COMMIT");
      client.release();
      return value;
    } catch (error) {
      // Closing the connection rolls back, whatever state it is in.
      client?.release(true);
      throw this.#explain(error);
    }
  }

  ping(): Promise<void> {
    return this.transaction(async () => {});
  }

  /** Applies the migrations that are new, and any of whose tables one was dropped: each can be run twice. */
  migrate(): Promise<void> {
    return this.transaction(async (session) => {
      await session.query(
        "CREATE TABLE IF NOT EXISTS varve_migrations (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())",
      );
      const applied = (await session.query("SELECT name FROM varve_migrations")).rows.map(({ name }) => name as string);
      const files = readdirSync(packagePath("migrations")).sort();
      const unknown = applied.find((name) => !files.includes(name));
      if (unknown)
        throw new VarveError(`The database has migration ${unknown}, which this release does not know. Upgrade varve.`);
      // The later migrations alter the served tables, so they run again when those are made anew.
      let hasRun = false;
      for (const file of files) {
        const sql = readFileSync(packagePath("migrations", file), "utf8");
        const tables = [...sql.matchAll(/CREATE TABLE IF NOT EXISTS (\w+)/g)].map(([, table]) => table);
        const lost = await session.query("SELECT FROM unnest($1::text[]) AS name WHERE to_regclass(name) IS NULL", [
          tables,
        ]);
        if (applied.includes(file) && lost.rowCount === 0 && !hasRun) continue;
        hasRun ||= file.includes("served");
        await session.query(sql);
        await session.query("INSERT INTO varve_migrations (name) VALUES ($1) ON CONFLICT DO NOTHING", [file]);
      }
    }, "migrations");
  }

  close(): Promise<void> {
    return this.#pool.end();
  }
}
