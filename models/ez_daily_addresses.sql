-- curated_daily_addresses, with is_contract for the addresses that are known contracts. They count like any other.
--
-- inputs: curated_daily_addresses, dim_known_contracts, warehouse_loads
SELECT daily.*, known.contract IS NOT NULL AS is_contract, inserted_at AS _inserted_timestamp
FROM curated_daily_addresses daily
JOIN (FROM warehouse_loads WHERE dataset = 'curated_daily_addresses') USING (chain_id, dt)
LEFT JOIN dim_known_contracts known ON known.chain_id = daily.chain_id AND known.contract = daily.address
