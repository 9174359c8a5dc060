-- One row per call frame, open dates included. _inserted_timestamp is when its date was last filled or rebuilt.
-- moved is the wei that went from from_addr to to_addr: none in a frame that failed, or that runs on its caller's behalf.
--
-- inputs: raw_traces, warehouse_loads
SELECT
  raw_traces.*,
  inserted_at AS _inserted_timestamp,
  if(status = 1 AND coalesce(call_type, 'call') = 'call', coalesce(value, 0), 0) AS moved
FROM raw_traces
JOIN (FROM warehouse_loads WHERE dataset = 'raw_traces') USING (chain_id, dt)
