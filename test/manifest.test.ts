import { expect, test } from "vitest";
import { describeWith, freshDatabase } from "./support/needs.ts";
import { sql } from "./support/sql.ts";
import { deployment } from "./support/stream.ts";

const MISSING = `
  SELECT day::date::text AS dt
  FROM (SELECT generate_series(min(dt), max(dt), '1 day') AS day FROM warehouse_manifest) AS days
  WHERE day NOT IN (SELECT dt FROM warehouse_manifest WHERE dataset = 'raw_logs' AND status = 'done')`;
const BREAKS = `
  SELECT today.dt::text
  FROM warehouse_manifest today JOIN warehouse_manifest before USING (dataset, chain_id)
  WHERE before.dt = today.dt - 1 AND today.from_block <> before.to_block + 1`;

describeWith(["postgres"], "the manifest in Postgres", () => {
  test("shows a planted hole and break to plain SQL, and is mended at the next start", async () => {
    // Five blocks a day, and none on the third day.
    const timestampOf = (number: number) => Date.UTC(2024, 0, number < 10 ? 1 : 2) / 1000 + number * 17_280;
    const [world, db] = [await deployment({ timestampOf }, null), await freshDatabase()];
    world.chain.mine(21).finalize();
    const findings = async () => [await sql(db, MISSING), await sql(db, BREAKS)];
    const logsIn = (from: number, to: number) =>
      world.chain.blocks.slice(from, to + 1).flatMap(({ receipts }) => receipts.flatMap(({ logs }) => logs)).length;

    await world.run("--until", 21, "--db", db).succeeds();
    const spans =
      "SELECT from_block::int, to_block::int, row_count::int FROM warehouse_manifest WHERE dataset = 'raw_logs' ORDER BY dt";
    const expected = [
      [0, 4],
      [5, 9],
      [10, 9],
      [10, 14],
      [15, 19],
    ] as const;
    expect((await sql(db, spans)).map(Object.values)).toEqual(
      expected.map(([from, to]) => [from, to, logsIn(from, to)]),
    );
    expect(await findings()).toEqual([[], []]);

    await sql(db, "DELETE FROM warehouse_manifest WHERE dt = '2024-01-02'");
    await sql(db, "UPDATE warehouse_manifest SET from_block = 16 WHERE dt = '2024-01-05' AND dataset = 'raw_logs'");
    expect(await findings()).toEqual([[{ dt: "2024-01-02" }], [{ dt: "2024-01-05" }]]);
    await world.run("--until", 21, "--db", db).succeeds();
    expect(await findings()).toEqual([[], []]);
  });
});
