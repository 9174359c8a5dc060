-- One row per contract and calendar month (UTC) in which it logged. contract is an address, or a configured name,
-- which stands for all its addresses and factory children; is_name tells them apart, so do not add both.
-- active_addresses are both sides of its transfers in successful transactions, without the zero address.
-- An address is new in the first month in which it was active since history_from, and returning after that.
-- history_from is the first built date from which the lake has the contract's logs. After a gap in the dates since then,
-- nobody can say who is new, so those columns are null.
-- senders sent a transaction in which the contract logged, which is the measure for a contract that is no token;
-- fees is what those transactions cost, in wei, each counted once.
-- is_complete says that no day of the month is missing or cut off by from_block, and that no gap lies before it.
--
-- inputs: curated_daily_addresses, curated_daily_named_addresses, warehouse_manifest, warehouse_starts
WITH monthly AS (
  SELECT chain_id, contract, address, date_trunc('month', dt)::DATE AS month,
    bool_or(is_active) AS is_active, bool_or(is_sender) AS is_sender, sum(fees) AS fees
  FROM (
    SELECT chain_id, dt, contract, address, is_active, is_sender, fees FROM curated_daily_addresses
    UNION ALL
    SELECT chain_id, dt, name, address, is_active, is_sender, fees FROM curated_daily_named_addresses
  )
  GROUP BY ALL
),
firsts AS (
  SELECT chain_id, contract, address,
    min(month) FILTER (is_active) AS active_since, min(month) FILTER (is_sender) AS sender_since
  FROM monthly
  GROUP BY ALL
),
activity AS (
  SELECT chain_id, contract, month,
    count(*) FILTER (is_active) AS active_addresses,
    count(*) FILTER (month = active_since) AS new_addresses,
    count(*) FILTER (is_sender) AS senders,
    count(*) FILTER (month = sender_since) AS new_senders,
    sum(fees) AS fees
  FROM monthly JOIN firsts USING (chain_id, contract, address)
  GROUP BY ALL
),
dates AS (
  SELECT chain_id, dt, min(from_block) AS from_block, max(to_block) AS to_block,
    bool_and(status = 'done') AS is_done, max(built_at) AS built_at
  FROM warehouse_manifest
  WHERE dataset IN ('curated_daily_addresses', 'curated_daily_named_addresses')
  GROUP BY ALL
),
-- The first date of each unbroken run of done dates. Genesis may lie decades before block 1.
runs AS (
  SELECT chain_id, dt, to_block, max(if(follows, NULL, dt)) OVER (PARTITION BY chain_id ORDER BY dt) AS run_from
  FROM (
    SELECT *, from_block = lag(to_block) OVER (PARTITION BY chain_id ORDER BY dt) + 1 AS follows FROM dates WHERE is_done
  )
),
months AS (
  SELECT chain_id, date_trunc('month', dt)::DATE AS month, count(*) FILTER (is_done) AS days, min(from_block) AS from_block,
    min(run_from) AS run_from, max(max(built_at)) OVER (PARTITION BY chain_id ORDER BY month) AS built_at
  FROM dates LEFT JOIN (SELECT chain_id, dt, run_from FROM runs) USING (chain_id, dt)
  GROUP BY chain_id, month
),
starts AS (
  SELECT chain_id, name AS contract, min(from_block) AS since, max(if(from_block > start_block, from_block, 0)) AS cut_before
  FROM warehouse_starts GROUP BY ALL
  UNION ALL
  SELECT chain_id, contract, greatest(min(start_block), if(min(kept_from) > 0, min(from_block), 0)),
    if(min(kept_from) > 0 AND min(from_block) > max(start_block), min(from_block), 0)
  FROM warehouse_starts GROUP BY ALL
),
begun AS (
  SELECT activity.*, coalesce(cut_before, 0) AS cut_before, first_date.dt AS history_from
  FROM activity LEFT JOIN starts USING (chain_id, contract)
  ASOF LEFT JOIN (
    SELECT chain_id, to_block, min(dt) AS dt FROM dates WHERE built_at IS NOT NULL AND dt > DATE '1970-01-01' GROUP BY ALL
  ) first_date ON first_date.chain_id = activity.chain_id AND coalesce(since, 0) <= first_date.to_block
),
judged AS (
  SELECT *, coalesce(run_from <= history_from OR month <= history_from, false) AS is_unbroken
  FROM begun JOIN months USING (chain_id, month)
)
SELECT
  chain_id,
  month,
  contract,
  NOT starts_with(contract, '0x') AS is_name,
  active_addresses,
  if(is_unbroken, new_addresses, NULL) AS new_addresses,
  if(is_unbroken, active_addresses - new_addresses, NULL) AS returning_addresses,
  senders,
  if(is_unbroken, new_senders, NULL) AS new_senders,
  if(is_unbroken, senders - new_senders, NULL) AS returning_senders,
  fees,
  is_unbroken AND days = day(last_day(month)) AND cut_before <= from_block AS is_complete,
  history_from,
  built_at AS _inserted_timestamp
FROM judged
