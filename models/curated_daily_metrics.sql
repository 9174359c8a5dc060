-- One row per UTC date, over the whole chain, or over what a scoped lake keeps.
-- A sender is the from_addr of a transaction, whether it succeeds or fails. Active addresses are those of
-- curated_daily_addresses, each once. Fees are in wei: execution, blob, L1 and operator fees together.
--
-- inputs: raw_blocks, raw_logs, decoded_transfers, decoded_transaction_fees, curated_daily_addresses
-- key: dt
-- audit parts_within_total: SELECT * FROM curated_daily_metrics WHERE base_fees + l1_fees > fees
SELECT
  (SELECT count(*) FROM raw_blocks) AS block_count,
  count(*) AS transaction_count,
  count(*) FILTER (status = 0) AS failed_transaction_count,
  (SELECT count(*) FROM raw_logs) AS log_count,
  (SELECT count(*) FROM decoded_transfers) AS transfer_count,
  (SELECT count(*) FROM (SELECT DISTINCT from_addr FROM decoded_transaction_fees)) AS senders,
  (SELECT count(*) FROM (SELECT DISTINCT address FROM curated_daily_addresses WHERE is_active)) AS active_addresses,
  coalesce(sum(gas_used), 0)::BIGINT AS gas_used,
  coalesce(sum(total_fee), 0) AS fees,
  coalesce(sum(base_fee), 0) AS base_fees,
  coalesce(sum(l1_fee), 0) AS l1_fees
FROM decoded_transaction_fees
