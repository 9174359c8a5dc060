import pLimit from "p-limit";
import { digest } from "../../lib/digest.ts";
import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Engine } from "../../lib/lake/engine.ts";
import { literal, literals } from "../../lib/sql.ts";

const TABLES = ["curated_daily_metrics", "curated_daily_addresses", "curated_daily_named_addresses"];
const MOST_CACHED = 32;
/** The console may share its process with a stream. */
const MEMORY_MB = 300;

/** Changes when a table under the charts does, and not with every block that a stream stores. */
export const chartsVersion = (lake: ChainLake): string =>
  digest(
    lake.plan.dates.map(({ dt, day, statuses }) => [
      dt,
      statuses.counts,
      TABLES.map((name) => day.partitions[name]?.built?.checksum),
    ]),
  );

function addressesOf(lake: ChainLake, contract: string): string {
  if (contract === "") return "curated_daily_addresses";
  const isAddress = /^0x[0-9a-f]{40}$/i.test(contract);
  const log = { address: contract.toLowerCase(), block_number: Number.MAX_SAFE_INTEGER };
  if (isAddress && lake.settings.scope === "contracts" && !lake.catalog.contracts.keeps(log))
    throw new UsageError(
      "This lake is scoped, and does not keep that contract's logs. Add it with varve backfill --contract.",
    );
  if (isAddress) return `curated_daily_addresses WHERE contract = ${literal(contract.toLowerCase())}`;
  if (lake.settings.contracts.some(({ name }) => name === contract))
    return `curated_daily_named_addresses WHERE name = ${literal(contract)}`;
  throw new UsageError("Give a contract's address (0x and 40 hex digits), or a name from the lake's contracts.");
}

/** The definitions are those of `ez_monthly_activity`, for either period and for the whole chain too. */
function seriesSql(lake: ChainLake, period: string, contract: string): string {
  if (period !== "day" && period !== "month") throw new UsageError("The period is day or month.");
  return `
    WITH built AS (
      SELECT dt, coalesce(min(from_block) <> lag(max(to_block)) OVER (ORDER BY dt) + 1, false) AS follows_gap
      FROM warehouse_manifest WHERE dataset IN (${literals(TABLES)}) GROUP BY dt HAVING bool_and(status = 'done')
    ),
    periods AS (
      SELECT date_trunc('${period}', dt)::DATE AS start, count(*) AS days, sum(fees) AS fees, bool_and(after_gap) AS after_gap
      FROM (SELECT dt, bool_or(follows_gap) OVER (ORDER BY dt) AS after_gap FROM built) JOIN curated_daily_metrics USING (dt)
      GROUP BY ALL
    ),
    seen AS (
      SELECT date_trunc('${period}', dt)::DATE AS start, address,
        bool_or(is_active) AS is_active, bool_or(is_sender) AS is_sender, sum(fees) AS fees
      FROM (FROM ${addressesOf(lake, contract)}) SEMI JOIN built USING (dt) GROUP BY ALL
    ),
    firsts AS (SELECT address, min(start) FILTER (is_active) AS since FROM seen GROUP BY ALL),
    counted AS (
      SELECT start, count(*) FILTER (is_active) AS active, count(*) FILTER (start = since) AS fresh,
        count(*) FILTER (is_sender) AS senders, sum(fees) AS fees
      FROM seen JOIN firsts USING (address) GROUP BY ALL
    )
    SELECT start::VARCHAR AS start,
      coalesce(active, 0)::INTEGER AS active,
      if(after_gap, NULL, coalesce(fresh, 0))::INTEGER AS "new",
      if(after_gap, NULL, coalesce(active - fresh, 0))::INTEGER AS "returning",
      ${contract ? "coalesce(senders, 0)::INTEGER" : "NULL"} AS senders,
      coalesce(${contract ? "counted" : "periods"}.fees, 0)::VARCHAR AS fees,
      ${period === "month" ? "days = day(last_day(periods.start))" : "true"} AND NOT after_gap AS is_complete
    FROM periods LEFT JOIN counted USING (start) ORDER BY 1`;
}

/** Runs the charts' queries one at a time, and keeps each answer until its tables change. */
export class Charts {
  readonly #answers = new Map<string, Promise<unknown[]>>();
  readonly #limit = pLimit(1);
  #engine?: Engine;
  #isClosed = false;

  async #run(lake: ChainLake, sql: string): Promise<unknown[]> {
    const { query, queryEngine } = await import("../../lib/query/query.ts");
    if (this.#isClosed) return [];
    const newEngine = () => (this.#engine = queryEngine(lake.workshop.scratch, MEMORY_MB));
    return (await query([lake], newEngine, sql, (engine, statement) => engine.rows(statement))).result;
  }

  /** `contract` is an address, a configured name, or empty for the whole chain. Fees are wei, as text. */
  series(lake: ChainLake, period: string, contract: string): Promise<unknown[]> {
    const sql = seriesSql(lake, period, contract);
    const key = digest([lake.chainId, chartsVersion(lake), sql]);
    const answer = this.#answers.get(key) ?? this.#limit(() => this.#run(lake, sql));
    this.#answers.set(key, answer);
    answer.catch(() => this.#answers.delete(key));
    if (this.#answers.size > MOST_CACHED) this.#answers.delete(this.#answers.keys().next().value!);
    return answer;
  }

  /** Waits for the query under way, since a process that exits during one may crash. */
  close(): Promise<void> {
    this.#isClosed = true;
    this.#engine?.interrupt();
    return this.#limit(() => {});
  }
}
