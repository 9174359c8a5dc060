import { queryEngine } from "../../lib/query/query.ts";
import { Warehouse } from "../../lib/query/warehouse.ts";
import { storedChains } from "../chains.ts";
import type { Context } from "../context.ts";

export default async function (context: Context, flags: { for: "duckdb" | "clickhouse" }): Promise<void> {
  const lakes = await Promise.all((await storedChains(context, false)).map((chain) => chain.lake("read")));
  const engine = queryEngine(lakes[0]!.workshop.scratch);
  context.defer(() => engine.close());
  process.stdout.write(await (await import("../../lib/query/catalog.ts")).duckDbCatalog(new Warehouse(lakes, engine)));
}
