import { duckDbCatalog } from "../../lib/query/catalog.ts";
import { clickHouseCatalog } from "../../lib/query/clickhouse.ts";
import { queryEngine } from "../../lib/query/query.ts";
import { Warehouse } from "../../lib/query/warehouse.ts";
import { storedChains } from "../chains.ts";
import type { Context } from "../context.ts";

export default async function (context: Context, flags: { for: "duckdb" | "clickhouse" }): Promise<void> {
  const lakes = await Promise.all((await storedChains(context, false)).map((chain) => chain.lake("read")));
  const engine = queryEngine(lakes[0]!.workshop.scratch);
  context.defer(() => engine.close());
  const catalogOf = flags.for === "clickhouse" ? clickHouseCatalog : duckDbCatalog;
  process.stdout.write(await catalogOf(new Warehouse(lakes, engine, { isDoneOnly: true })));
}
