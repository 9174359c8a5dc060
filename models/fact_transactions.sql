-- One row per transaction, open dates included. _inserted_timestamp is when its date was last filled or rebuilt.
--
-- inputs: raw_transactions, warehouse_loads
SELECT raw_transactions.*, inserted_at AS _inserted_timestamp
FROM raw_transactions
JOIN (FROM warehouse_loads WHERE dataset = 'raw_transactions') USING (chain_id, dt)
