-- One row per contract and calendar month (UTC) in which it logged. contract is an address, or a configured name,
-- which stands for all its addresses and factory children; is_name tells them apart, so do not add both.
-- active_addresses are both sides of its transfers in successful transactions, without the zero address.
-- An address is new in the first month in which it was active since history_from, and returning after that.
-- senders sent a transaction in which the contract logged, which is the measure for a contract that is no token;
-- fees is what those transactions cost, in wei, each counted once.
-- is_complete says that no day of the month is missing.
--
-- inputs: curated_daily_addresses, curated_daily_named_addresses, warehouse_manifest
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
  SELECT chain_id, dt, bool_and(status = 'done') AS is_done, max(built_at) AS built_at
  FROM warehouse_manifest
  WHERE dataset IN ('curated_daily_addresses', 'curated_daily_named_addresses')
  GROUP BY ALL
),
months AS (
  SELECT chain_id, date_trunc('month', dt)::DATE AS month,
    count(*) FILTER (is_done) AS days, min(dt) FILTER (built_at IS NOT NULL) AS first_date, max(built_at) AS built_at
  FROM dates
  GROUP BY ALL
),
history AS (
  SELECT chain_id, month, days = day(last_day(month)) AS is_complete,
    min(first_date) OVER earlier AS history_from, max(built_at) OVER earlier AS built_at
  FROM months
  WINDOW earlier AS (PARTITION BY chain_id ORDER BY month)
)
SELECT
  chain_id,
  month,
  contract,
  NOT starts_with(contract, '0x') AS is_name,
  active_addresses,
  new_addresses,
  active_addresses - new_addresses AS returning_addresses,
  senders,
  new_senders,
  senders - new_senders AS returning_senders,
  fees,
  is_complete,
  history_from,
  built_at AS _inserted_timestamp
FROM activity JOIN history USING (chain_id, month)
