import { MANIFEST_TABLE, RECORDED_TABLES } from "../catalog/tables.ts";
import { messageOf } from "../errors.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { planOfDate } from "../lake/plan.ts";
import { isDue, log } from "../log.ts";
import type { Database, Session } from "./database.ts";
import { contractTables, everyRow, manifestRows, unlistedRow } from "./rows.ts";

/** Changes that come this close together go in one transaction. */
const GATHER_MS = 200;
const RETRY_MS = 2000;
const ROWS_AT_ONCE = 20_000;

const COLUMNS = Object.keys(RECORDED_TABLES[MANIFEST_TABLE]!);
const rowsIn = (parameter: string): string =>
  `SELECT * FROM json_populate_recordset(NULL::warehouse_manifest, ${parameter})`;
/** Only rows that differ are written, so that a writer's start does not write the whole table again. */
const UPSERT = `
  WITH listed AS (${rowsIn("$3")}), unlisted AS (${rowsIn("$4")}), contract_tables AS (${rowsIn("$5")}),
  wanted AS (${everyRow(COLUMNS)}),
  held AS (SELECT ${COLUMNS} FROM warehouse_manifest WHERE chain_id = $1 AND dt = ANY($2::date[])),
  gone AS (
    DELETE FROM warehouse_manifest WHERE (dataset, chain_id, dt) IN
      (SELECT dataset, chain_id, dt FROM held EXCEPT SELECT dataset, chain_id, dt FROM wanted))
  INSERT INTO warehouse_manifest (${COLUMNS}) (TABLE wanted EXCEPT TABLE held)
  ON CONFLICT (dataset, chain_id, dt) DO UPDATE SET (${COLUMNS}) = (${COLUMNS.map((name) => `excluded.${name}`)})`;

/** A model's error may quote any byte, and Postgres text cannot hold this one. */
const withoutNul = (_: string, value: unknown): unknown =>
  typeof value === "string" ? value.replaceAll("\0", "") : value;

/** Keeps `warehouse_manifest` equal to the lake's records, in the background, so that Postgres never holds the lake up. */
export class Mirror {
  readonly #database: Database;
  readonly #lake: ChainLake;
  /** By date, what was last written. Absent while the table may hold anything. */
  #written?: Map<string, object | undefined>;
  #timer?: NodeJS.Timeout;
  #syncing: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(database: Database, lake: ChainLake) {
    this.#database = database;
    this.#lake = lake;
  }

  /** The dates to write anew; `statuses` is replaced whenever a date's record or the settings are. */
  #changed(written: Map<string, object | undefined>): string[] {
    const published = this.#lake.plan.dates.filter(({ day }) => day.span);
    const current = new Map(published.map(({ dt, statuses }) => [dt, statuses]));
    const isChanged = (dt: string): boolean => !current.has(dt) || written.get(dt) !== current.get(dt);
    return [...new Set([...written.keys(), ...current.keys()])].filter(isChanged);
  }

  /** Resolves to whether there was more to write than one transaction takes. */
  async #write(session: Session, written: Map<string, object | undefined>): Promise<boolean> {
    // The lake is read under the lock, so that a slow writer cannot put back rows that are out of date.
    const lake = await this.#lake.refresh();
    const left = this.#changed(written);
    const changed = left.splice(0, Math.ceil(ROWS_AT_ONCE / lake.catalog.tables.size));
    const dates = changed.flatMap((dt) => planOfDate(lake.plan, dt) ?? []).filter(({ day }) => day.span);
    const relations = [
      dates.flatMap((date) => manifestRows(lake, date)),
      dates.flatMap((date) => unlistedRow(lake, date)),
      contractTables(lake),
    ];
    await session.query(UPSERT, [lake.chainId, changed, ...relations.map((rows) => JSON.stringify(rows, withoutNul))]);
    for (const dt of changed) written.delete(dt);
    for (const { dt, statuses } of dates) written.set(dt, statuses);
    return left.length > 0;
  }

  async #sync(): Promise<void> {
    const { chainId } = this.#lake;
    this.#written ??= await this.#database.transaction(async (session) => {
      const held = await session.query("SELECT DISTINCT dt::text FROM warehouse_manifest WHERE chain_id = $1", [
        chainId,
      ]);
      return new Map(held.rows.map(({ dt }) => [dt, undefined]));
    });
    const written = this.#written;
    for (let isMore = this.#changed(written).length > 0; isMore; )
      isMore = await this.#database.transaction((session) => this.#write(session, written), `manifest ${chainId}`);
  }

  #trySync(): Promise<boolean> {
    const attempt = this.#syncing
      .then(() => this.#sync())
      .then(
        () => true,
        (error) => {
          this.#written = undefined;
          if (this.#isClosed || isDue("manifest", 60_000))
            log.warn(`The manifest in Postgres is behind the lake, and will catch up. ${messageOf(error)}`);
          return false;
        },
      );
    this.#syncing = attempt;
    return attempt;
  }

  notify(delayMs = GATHER_MS): void {
    if (this.#isClosed) return;
    this.#timer ??= setTimeout(async () => {
      this.#timer = undefined;
      if (!(await this.#trySync())) this.notify(RETRY_MS);
    }, delayMs);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#trySync();
  }
}
