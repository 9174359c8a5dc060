-- curated_daily_addresses for each configured name, over all its addresses and factory children.
-- A transaction in which several of them logged counts once, and so does its fee.
--
-- inputs: raw_logs, decoded_transaction_fees, curated_daily_addresses, dim_contract_names
-- key: name, address
WITH logged AS (
  SELECT DISTINCT name, block_number, transaction_index
  FROM raw_logs JOIN dim_contract_names ON address = contract
),
roles AS (
  SELECT name, address, transfer_count AS transfers, 0 AS transactions, 0 AS fee
  FROM curated_daily_addresses JOIN dim_contract_names USING (contract)
  WHERE is_active
  UNION ALL
  SELECT name, from_addr, 0, 1, total_fee
  FROM logged JOIN decoded_transaction_fees USING (block_number, transaction_index)
)
SELECT
  name,
  address,
  sum(transfers) > 0 AS is_active,
  sum(transactions) > 0 AS is_sender,
  sum(transfers)::BIGINT AS transfer_count,
  sum(transactions)::BIGINT AS transaction_count,
  sum(fee) AS fees
FROM roles
GROUP BY name, address
