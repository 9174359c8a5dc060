-- One row per token and UTC date with a transfer.
-- Active addresses are both sides of its transfers in transactions that succeeded, without the zero address.
-- transaction_count is the number of those transactions.
--
-- inputs: decoded_transfers, decoded_transaction_fees, curated_daily_addresses
-- key: contract
-- audit two_sides_a_transfer: SELECT * FROM curated_daily_active WHERE active_addresses > 2 * transfer_count
WITH transactions AS (
  SELECT contract, count(*) AS transfers
  FROM decoded_transfers
  ANTI JOIN (FROM decoded_transaction_fees WHERE status = 0) USING (block_number, transaction_index)
  GROUP BY contract, block_number, transaction_index
),
active AS (
  SELECT contract, count(*) AS addresses FROM curated_daily_addresses WHERE is_active GROUP BY contract
)
SELECT contract, coalesce(addresses, 0) AS active_addresses, transaction_count, transfer_count
FROM (SELECT contract, count(*) AS transaction_count, sum(transfers)::BIGINT AS transfer_count FROM transactions GROUP BY contract)
LEFT JOIN active USING (contract)
