-- One row per contract, address and UTC date.
-- An address is active when it is on either side of one of the contract's transfers, in a transaction that succeeded.
-- The zero address does not count; contracts do.
-- An address is a sender when it sent a transaction in which the contract logged. Its fees are all that those
-- transactions cost, in wei, each counted once however many logs it holds, with the L1 part on a rollup.
--
-- inputs: raw_logs, decoded_transfers, decoded_transaction_fees
-- key: contract, address
-- audit no_negative_fee: SELECT * FROM curated_daily_addresses WHERE fees < 0
WITH sides AS (
  SELECT contract, unnest([t.from_addr, nullif(t.to_addr, t.from_addr)]) AS address
  FROM decoded_transfers t
  ANTI JOIN (FROM decoded_transaction_fees WHERE status = 0) USING (block_number, transaction_index)
),
roles AS (
  SELECT contract, address, true AS transfer, NULL AS fee
  FROM sides
  WHERE address <> '0x0000000000000000000000000000000000000000'
  UNION ALL
  SELECT logged.address, paid.from_addr, NULL, paid.total_fee
  FROM (SELECT DISTINCT block_number, transaction_index, address FROM raw_logs) logged
  JOIN decoded_transaction_fees paid USING (block_number, transaction_index)
)
SELECT
  contract,
  address,
  count(transfer) > 0 AS is_active,
  count(fee) > 0 AS is_sender,
  count(transfer) AS transfer_count,
  count(fee) AS transaction_count,
  coalesce(sum(fee), 0) AS fees
FROM roles
GROUP BY contract, address
