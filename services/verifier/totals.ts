import { COIN_LOGGERS, TRANSFER_TOPICS } from "../../lib/abi/transfers.ts";
import { over, plainRelation } from "../../lib/catalog/relations.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { addressesOf } from "../../lib/lake/contracts.ts";
import { filledFiles, rowsIn } from "../../lib/lake/partitions.ts";
import type { DatePlan } from "../../lib/lake/plan.ts";
import { literal, literals } from "../../lib/sql.ts";
import type { Finding } from "./finding.ts";

const TABLES = ["raw_blocks", "raw_transactions", "raw_logs", "curated_daily_active", "curated_daily_metrics"];

/** Counted straight from raw, with none of the decoders' or models' code. It covers the tokens whose logs are all plain. */
const recount = (exceptions: string[]): string => `
  WITH candidates AS NOT MATERIALIZED (
    SELECT block_number, transaction_index, address, topic1, topic2,
      coalesce(topic0 = '${TRANSFER_TOPICS[0]}' AND length(data) = if(topic3 IS NULL, 66, 2)
        AND starts_with(topic1, rpad('0x', 26, '0')) AND starts_with(topic2, rpad('0x', 26, '0')), false) AS is_plain
    FROM raw_logs
    WHERE topic0 IN (${literals(TRANSFER_TOPICS)}) AND NOT list_contains(string_split(${literal(exceptions.join())}, ','), address)
  ),
  plain AS (
    FROM candidates
    ANTI JOIN (SELECT DISTINCT address FROM candidates WHERE NOT is_plain) USING (address)
    ANTI JOIN (FROM raw_transactions WHERE status = 0) USING (block_number, transaction_index)
  ),
  sides AS (
    SELECT address, side, count(*) AS times
    FROM (SELECT address, unnest([unhex(topic1[27:]), unhex(topic2[27:])]) AS side FROM plain) GROUP BY ALL
  ),
  counted AS (
    SELECT address AS contract, sum(times)::BIGINT // 2 AS transfers, count(*) FILTER (side <> unhex(repeat('0', 40))) AS addresses
    FROM sides GROUP BY address
  )
  (SELECT 'curated_daily_active' AS dataset,
     format('{} has {} transfers among {} addresses in raw_logs, and {} among {} there', contract, transfers, addresses, coalesce(transfer_count, 0), coalesce(active_addresses, 0)) AS text
   FROM counted LEFT JOIN curated_daily_active USING (contract)
   WHERE (transfers, addresses) IS DISTINCT FROM (transfer_count, active_addresses) LIMIT 1)
  UNION ALL
  SELECT 'curated_daily_metrics', 'its counts or fees are not those of the raw tables'
  FROM curated_daily_metrics
  WHERE (block_count, transaction_count, log_count) <> ((SELECT count(*) FROM raw_blocks), (SELECT count(*) FROM raw_transactions), (SELECT count(*) FROM raw_logs))
    OR fees <> (
      SELECT if(bool_or(regexp_matches(extra, 'operatorFee|feeCurrency')), fees, coalesce(sum(gas_used * gas_price + coalesce(blob_gas_used * blob_gas_price, 0) + coalesce(l1_fee, 0)), 0))
      FROM raw_transactions)`;

export async function checkTotals(lake: ChainLake, { dt, day, statuses }: DatePlan): Promise<Finding[]> {
  if (day.parts.length === 0 || TABLES.some((table) => statuses.of(table) !== "done")) return [];
  const inputs: Record<string, string> = {};
  for (const table of TABLES) {
    const paths = await Promise.all(filledFiles(day.partitions[table]).map((file) => lake.pathOf(file)));
    inputs[table] = plainRelation(await lake.schemasOf(lake.catalog).of(table), paths);
  }
  const { special, wrappedCoin = "" } = lake.catalog.tokens;
  const configured = special.flatMap((contract) => [
    ...contract.addresses,
    ...Array.from(addressesOf(contract, lake.children, day.span!.to), ([address]) => address),
  ]);
  const exceptions = [...COIN_LOGGERS, wrappedCoin, ...configured];
  const rows = await lake.workshop.models.run(rowsIn(day.partitions.raw_logs!), (engine) =>
    engine.rows<{ dataset: string; text: string }>(over(inputs, recount(exceptions))),
  );
  return rows.map(({ dataset, text }) => ({ dt, text: `${dataset} on ${dt}: ${text}`, rebuild: dataset }));
}
