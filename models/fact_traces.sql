-- One row per call frame, open dates included. _inserted_timestamp is when its date was last filled or rebuilt.
--
-- inputs: raw_traces, warehouse_loads
SELECT raw_traces.*, inserted_at AS _inserted_timestamp
FROM raw_traces
JOIN (FROM warehouse_loads WHERE dataset = 'raw_traces') USING (chain_id, dt)
