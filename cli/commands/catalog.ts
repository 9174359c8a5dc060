import { log } from "../../lib/log.ts";
import { duckDbCatalog, pendingNotes } from "../../lib/query/catalog.ts";
import { clickHouseCatalog } from "../../lib/query/clickhouse.ts";
import { queryEngine } from "../../lib/query/query.ts";
import { Warehouse } from "../../lib/query/warehouse.ts";
import { plainPath } from "../../lib/storage/plain-path.ts";
import { printable } from "../../lib/table.ts";
import { sleep } from "../../lib/waiting.ts";
import { storedChains } from "../chains.ts";
import type { Context } from "../context.ts";

const HEADER = "The published dates of a varve lake, as of now. Run varve catalog again to take in later ones.";

export default async function (context: Context, flags: { for: "duckdb" | "clickhouse" }): Promise<void> {
  const lakes = await Promise.all((await storedChains(context, false)).map((chain) => chain.lake("read")));
  // A date whose files are being placed would have to be left out, and that takes only a moment.
  for (let left = 50; left > 0 && lakes.some(({ days }) => days.some(({ placing }) => placing.length > 0)); left--) {
    await sleep(100);
    await Promise.all(lakes.map((lake) => lake.refresh()));
  }
  const engine = queryEngine(lakes[0]!.workshop.scratch);
  context.defer(() => engine.close());
  const catalogOf = flags.for === "clickhouse" ? clickHouseCatalog : duckDbCatalog;
  const warehouse = new Warehouse(lakes, engine, { isForOthers: true });
  const script = await catalogOf(warehouse);
  const notes = [...pendingNotes(warehouse), ...script.notes];
  const { location } = lakes[0]!.storage;
  if (plainPath(location) !== location)
    notes.push(
      `The lake's path would be read as a pattern, so this uses the link ${plainPath(location)}. For a lasting one, give your own as --lake.`,
    );
  for (const line of [...[HEADER, ...notes].map((text) => `-- ${printable(text)}`), ...script.statements])
    process.stdout.write(`${line}\n`);
  for (const note of notes) log.warn(note);
}
