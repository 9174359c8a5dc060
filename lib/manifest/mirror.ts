import { messageOf } from "../errors.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { isDue, log } from "../log.ts";
import type { Database } from "./database.ts";
import { manifestRows } from "./rows.ts";

/** Changes that come this close together go in one transaction. */
const GATHER_MS = 200;
const RETRY_MS = 2000;

/** A model's error may quote any byte, and Postgres text cannot hold this one. */
const withoutNul = (_: string, value: unknown): unknown =>
  typeof value === "string" ? value.replaceAll("\0", "") : value;

/** Keeps `warehouse_manifest` equal to the lake's records, in the background, so that Postgres never holds the lake up. */
export class Mirror {
  readonly #database: Database;
  readonly #lake: ChainLake;
  /** By date, what was last written. Absent while the table may hold anything. */
  #written?: Map<string, object>;
  #timer?: NodeJS.Timeout;
  #syncing: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(database: Database, lake: ChainLake) {
    this.#database = database;
    this.#lake = lake;
  }

  /** The dates to write anew; `statuses` is replaced whenever a date's record or the settings are. */
  #changes(): { current: Map<string, object>; changed?: string[] } {
    const current = new Map(
      this.#lake.plan.dates.filter(({ day }) => day.span).map(({ dt, statuses }) => [dt, statuses]),
    );
    const written = this.#written;
    return {
      current,
      changed:
        written &&
        [...new Set([...written.keys(), ...current.keys()])].filter((dt) => written.get(dt) !== current.get(dt)),
    };
  }

  async #sync(): Promise<void> {
    const lake = this.#lake;
    if (this.#changes().changed?.length === 0) return;
    // The lake is read under the lock, so that a slow writer cannot put back rows that are out of date.
    this.#written = await this.#database.transaction(async (session) => {
      await lake.refresh();
      const { current, changed } = this.#changes();
      const rows = lake.plan.dates
        .filter(({ dt }) => changed?.includes(dt) ?? true)
        .flatMap((date) => manifestRows(lake, date));
      await session.query(
        "DELETE FROM warehouse_manifest WHERE chain_id = $1 AND ($2::date[] IS NULL OR dt = ANY($2))",
        [lake.chainId, changed],
      );
      await session.query(
        "INSERT INTO warehouse_manifest SELECT * FROM json_populate_recordset(NULL::warehouse_manifest, $1)",
        [JSON.stringify(rows, withoutNul)],
      );
      return current;
    }, `manifest ${lake.chainId}`);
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
