-- curated_daily_addresses for each configured name, over all its addresses and factory children, each from its from_block.
-- A transaction in which several of them logged counts once, and so does its fee.
--
-- inputs: raw_logs, decoded_transfers, decoded_transaction_fees, dim_contract_names
-- key: name, address
WITH logged AS (
  SELECT DISTINCT name, block_number, transaction_index
  FROM raw_logs JOIN dim_contract_names ON address = contract
  WHERE block_number >= from_block
),
sides AS (
  SELECT name, unnest([t.from_addr, nullif(t.to_addr, t.from_addr)]) AS address
  FROM decoded_transfers t JOIN dim_contract_names USING (contract)
  ANTI JOIN (FROM decoded_transaction_fees WHERE status = 0) USING (block_number, transaction_index)
  WHERE block_number >= from_block
),
roles AS (
  SELECT name, address, 1 AS transfers, 0 AS transactions, 0 AS fee
  FROM sides
  WHERE address <> '0x0000000000000000000000000000000000000000'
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
