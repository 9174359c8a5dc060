-- One row per swap on Uniswap v2 or v3 or a clone, with the pool's configured name.
-- Amounts are the pool's gains, so the token that the trader bought is the negative one.
--
-- inputs: decoded_dex_swaps, dim_contract_metadata, warehouse_loads
SELECT swaps.*, pools.name, inserted_at AS _inserted_timestamp
FROM decoded_dex_swaps swaps
JOIN (FROM warehouse_loads WHERE dataset = 'decoded_dex_swaps') USING (chain_id, dt)
LEFT JOIN dim_contract_metadata pools ON pools.chain_id = swaps.chain_id AND pools.contract = swaps.pool
