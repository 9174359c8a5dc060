-- One row per block, open dates included. _inserted_timestamp is when its date was last filled or rebuilt.
--
-- inputs: raw_blocks, warehouse_loads
SELECT raw_blocks.*, inserted_at AS _inserted_timestamp
FROM raw_blocks
JOIN (FROM warehouse_loads WHERE dataset = 'raw_blocks') USING (chain_id, dt)
