import { PATH_COLUMNS } from "../catalog/relations.ts";
import { valuesRelation } from "../catalog/values.ts";
import type { Engine } from "../lake/engine.ts";
import { overlap, type Span } from "../spans.ts";
import type { Source } from "./sources.ts";

interface PlanNode {
  children: PlanNode[];
  extra_info: { Table?: string; Filters?: string | string[] };
}

/** The stand-in tables are empty, and the optimizer must not draw conclusions from that. */
const BLIND = "statistics_propagation,empty_result_pullup,late_materialization,join_filter_pushdown";

/** For each table, the conditions of each of its scans, as DuckDB pushes them down through views and joins. */
export async function scansOf(engine: Engine, statement: string): Promise<Map<string, string[][]>> {
  const scans = new Map<string, string[][]>();
  function visit({ children, extra_info }: PlanNode): void {
    const table = extra_info.Table?.split(".").at(-1)?.replaceAll('"', "");
    const filters = [extra_info.Filters ?? []].flat().map((filter) => filter.replace(/^optional: /, ""));
    if (table) scans.set(table, [...(scans.get(table) ?? []), filters]);
    for (const child of children) visit(child);
  }
  await engine.rows(`SET disabled_optimizers = '${BLIND}'`);
  // A statement that cannot be explained reads everything, or fails with its own message when it runs.
  const plans = await engine.rows<{ explain_value: string }>(`EXPLAIN (FORMAT json) ${statement}`).catch(() => []);
  await engine.rows("RESET disabled_optimizers");
  for (const { explain_value } of plans) for (const root of JSON.parse(explain_value)) visit(root);
  return scans;
}

/** The blocks that a condition allows, if it is made of plain comparisons of `block_number`. */
function blocksAllowed(filter: string): Span[] | undefined {
  const listed = /^block_number IN \(([\d, ]+)\)$/.exec(filter)?.[1];
  if (listed) return listed.split(",").map((number) => ({ from: Number(number), to: Number(number) }));
  if (
    !/^block_number(=|[<>]=?)\d+( (AND|OR) block_number(=|[<>]=?)\d+)*$/.test(filter) ||
    /AND.*OR|OR.*AND/.test(filter)
  )
    return undefined;
  return filter.split(" OR ").map((conjunction) => {
    const span = { from: 0, to: Number.POSITIVE_INFINITY };
    for (const [, operator, number] of conjunction.matchAll(/([=<>]+)(\d+)/g)) {
      if (!operator!.startsWith("<")) span.from = Math.max(span.from, Number(number) + Number(operator === ">"));
      if (!operator!.startsWith(">")) span.to = Math.min(span.to, Number(number) - Number(operator === "<"));
    }
    return span;
  });
}

/** The files that some scan could take a row from. DuckDB could skip the others too, but only after they were fetched. */
export async function prune(
  engine: Engine,
  sources: Source[],
  scans: string[][] | undefined,
  hasBlocks: boolean,
): Promise<Source[]> {
  if (!scans || scans.some((filters) => filters.length === 0)) return sources;
  const places = valuesRelation(
    { ...PATH_COLUMNS, "#": "INTEGER" },
    sources.map(({ lake, dt }, at) => ({ chain_id: lake.chainId, dt, "#": at })),
  );
  const needed = new Set<Source>();
  for (const filters of scans) {
    let kept = sources;
    for (const filter of filters) {
      const blocks = hasBlocks ? blocksAllowed(filter) : undefined;
      if (blocks) kept = kept.filter((source) => blocks.some((span) => overlap(span, source)));
      if (!/\b(dt|chain_id)\b/.test(filter) || /Dynamic Filter/.test(filter)) continue;
      // A condition on any other column does not bind here, and so prunes nothing.
      const passing = await engine
        .rows<{ "#": number }>(`SELECT "#" FROM (${places}) WHERE ${filter}`)
        .catch(() => undefined);
      const allowed = passing && new Set(passing.map((row) => sources[row["#"]]));
      if (allowed) kept = kept.filter((source) => allowed.has(source));
    }
    for (const source of kept) needed.add(source);
  }
  return sources.filter((source) => needed.has(source));
}
