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
    countIf(was_active AND month = active_since) AS new_addresses,
    countIf(was_sender) AS senders,
    countIf(was_sender AND month = sender_since) AS new_senders,
    sum(paid) AS fees
  FROM firsts
  GROUP BY chain_id, contract, month
),
dates AS (
  SELECT chain_id, dt, min(status = 'done') AS is_done, max(built_at) AS date_built_at
  FROM warehouse_manifest
  WHERE dataset IN ('curated_daily_addresses', 'curated_daily_named_addresses')
  GROUP BY chain_id, dt
),
months AS (
  SELECT chain_id, toStartOfMonth(dt) AS month,
    countIf(is_done) AS days, minIf(dt, is_done) AS first_date, max(date_built_at) AS month_built_at
  FROM dates
  GROUP BY chain_id, month
),
history AS (
  SELECT chain_id, month, days = toDayOfMonth(toLastDayOfMonth(month)) AS is_whole,
    min(first_date) OVER earlier AS history_from, max(month_built_at) OVER earlier AS inserted_at
  FROM months
  WINDOW earlier AS (PARTITION BY chain_id ORDER BY month)
)
SELECT
  chain_id,
  month,
  contract,
  toBool(NOT startsWith(contract, '0x')) AS is_name,
  active_addresses,
  new_addresses,
  active_addresses - new_addresses AS returning_addresses,
  senders,
  new_senders,
  senders - new_senders AS returning_senders,
  fees,
  toBool(is_whole) AS is_complete,
  history_from,
  inserted_at AS _inserted_timestamp
FROM activity JOIN history USING (chain_id, month)
