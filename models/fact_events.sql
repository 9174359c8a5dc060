-- One row per log, open dates included. _inserted_timestamp is when its date was last filled or rebuilt.
--
-- inputs: raw_logs, warehouse_loads
SELECT raw_logs.*, inserted_at AS _inserted_timestamp
FROM raw_logs
JOIN (FROM warehouse_loads WHERE dataset = 'raw_logs') USING (chain_id, dt)
