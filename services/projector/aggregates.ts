import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { filledFiles } from "../../lib/lake/partitions.ts";
import type { Session } from "../../lib/manifest/database.ts";
import { readParquet } from "../../lib/sql.ts";

const COPIES = { curated_daily_active: "served_daily_active", curated_daily_metrics: "served_daily_metrics" };

/** Copies the curated partitions whose checksums have changed, and drops those that the lake no longer has. */
export async function syncAggregates(session: Session, lake: ChainLake): Promise<void> {
  const { chainId } = lake;
  for (const [dataset, table] of Object.entries(COPIES)) {
    const copied = await session.query(
      "SELECT dt::text, checksum FROM served_partitions WHERE chain_id = $1 AND dataset = $2",
      [chainId, dataset],
    );
    const checksums = new Map<string, string>(copied.rows.map(({ dt, checksum }) => [dt, checksum]));
    const partitions = new Map(lake.plan.dates.map(({ dt, day }) => [dt, day.partitions[dataset]]));
    for (const dt of new Set([...checksums.keys(), ...partitions.keys()])) {
      const built = partitions.get(dt)?.built;
      if (built?.checksum === checksums.get(dt)) continue;
      const read = async (): Promise<object[]> => {
        const paths = await Promise.all(filledFiles(partitions.get(dt)).map((file) => lake.checkedPath(file)));
        return paths.length
          ? lake.workshop.engine.rows(`SELECT *, ${chainId} AS chain_id, '${dt}' AS dt FROM ${readParquet(paths)}`)
          : [];
      };
      // A writer may be replacing the file. Then the next round takes the new one.
      const rows = await read().catch(() => undefined);
      if (!rows) continue;
      await session.query(`DELETE FROM ${table} WHERE chain_id = $1 AND dt = $2`, [chainId, dt]);
      await session.query(`INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`, [
        JSON.stringify(rows),
      ]);
      await session.query("DELETE FROM served_partitions WHERE chain_id = $1 AND dataset = $2 AND dt = $3", [
        chainId,
        dataset,
        dt,
      ]);
      if (built)
        await session.query("INSERT INTO served_partitions VALUES ($1, $2, $3, $4)", [
          chainId,
          dataset,
          dt,
          built.checksum,
        ]);
    }
  }
}
