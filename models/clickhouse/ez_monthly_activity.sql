-- ../ez_monthly_activity.sql, which has the definitions, in ClickHouse's dialect.
-- There an alias hides a column of the same name, so each step gives its results new names.
WITH monthly AS (
  SELECT chain_id, contract, address, toStartOfMonth(dt) AS month,
    max(is_active) AS was_active, max(is_sender) AS was_sender, sum(fees) AS paid
  FROM (
    SELECT chain_id, dt, contract, address, is_active, is_sender, fees FROM curated_daily_addresses
    UNION ALL
    SELECT chain_id, dt, name, address, is_active, is_sender, fees FROM curated_daily_named_addresses
  )
  GROUP BY chain_id, contract, address, month
),
firsts AS (
  SELECT *, minIf(month, was_active) OVER own AS active_since, minIf(month, was_sender) OVER own AS sender_since
  FROM monthly
  WINDOW own AS (PARTITION BY chain_id, contract, address)
),
activity AS (
  SELECT chain_id, contract, month,
    countIf(was_active) AS active_addresses,
    countIf(was_active AND month = active_since) AS fresh_addresses,
    countIf(was_sender) AS senders,
    countIf(was_sender AND month = sender_since) AS fresh_senders,
    sum(paid) AS fees
  FROM firsts
  GROUP BY chain_id, contract, month
),
dates AS (
  SELECT chain_id, dt, min(from_block) AS first_block, max(to_block) AS last_block,
    min(status = 'done') AS is_done, max(built_at) AS date_built_at
  FROM warehouse_manifest
  WHERE dataset IN ('curated_daily_addresses', 'curated_daily_named_addresses')
  GROUP BY chain_id, dt
),
runs AS (
  SELECT chain_id, dt, max(if(follows, NULL, dt)) OVER (PARTITION BY chain_id ORDER BY dt) AS date_run_from
  FROM (
    SELECT chain_id, dt, first_block = lagInFrame(last_block) OVER (PARTITION BY chain_id ORDER BY dt) + 1 AS follows
    FROM dates WHERE is_done
  )
),
months AS (
  SELECT chain_id, toStartOfMonth(dt) AS month, countIf(is_done) AS days, min(first_block) AS month_from,
    min(date_run_from) AS run_from, max(max(date_built_at)) OVER (PARTITION BY chain_id ORDER BY month) AS inserted_at
  FROM dates LEFT JOIN runs USING (chain_id, dt)
  GROUP BY chain_id, month
),
starts AS (
  SELECT chain_id, name AS subject, min(from_block) AS since, max(if(from_block > start_block, from_block, 0)) AS cut
  FROM warehouse_starts GROUP BY chain_id, name
  UNION ALL
  SELECT chain_id, contract, greatest(min(start_block), if(min(kept_from) > 0, min(from_block), 0)),
    if(min(kept_from) > 0 AND min(from_block) > max(start_block), min(from_block), 0)
  FROM warehouse_starts GROUP BY chain_id, contract
),
started AS (
  SELECT activity.*, assumeNotNull(coalesce(since, 0)) AS since_block, coalesce(cut, 0) AS cut_before
  FROM activity LEFT JOIN starts ON starts.chain_id = activity.chain_id AND subject = activity.contract
),
begun AS (
  SELECT started.*, first_date AS history_from
  FROM started ASOF LEFT JOIN (
    SELECT assumeNotNull(chain_id) AS chain, assumeNotNull(last_block) AS through, min(dt) AS first_date
    FROM dates WHERE date_built_at IS NOT NULL AND dt > '1970-01-01' GROUP BY chain, through
  ) AS first_dates ON chain = started.chain_id AND since_block <= through
),
judged AS (
  SELECT *, coalesce(run_from <= history_from OR month <= history_from, 0) AS is_unbroken
  FROM begun JOIN months USING (chain_id, month)
)
SELECT
  chain_id,
  month,
  contract,
  toBool(NOT startsWith(contract, '0x')) AS is_name,
  active_addresses,
  if(is_unbroken, fresh_addresses, NULL) AS new_addresses,
  if(is_unbroken, active_addresses - fresh_addresses, NULL) AS returning_addresses,
  senders,
  if(is_unbroken, fresh_senders, NULL) AS new_senders,
  if(is_unbroken, senders - fresh_senders, NULL) AS returning_senders,
  fees,
  toBool(is_unbroken AND days = toDayOfMonth(toLastDayOfMonth(month)) AND cut_before <= month_from) AS is_complete,
  history_from,
  inserted_at AS _inserted_timestamp
FROM judged
