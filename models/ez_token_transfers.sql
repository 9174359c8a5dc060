-- One row per token transfer, with the token's configured name, symbol and decimals.
-- units_f64 is the amount in whole tokens, as a float, where the decimals are configured.
--
-- inputs: decoded_transfers, dim_contract_metadata, warehouse_loads
SELECT
  decoded_transfers.*,
  name,
  symbol,
  decimals,
  amount_f64 / 10 ** decimals AS units_f64,
  inserted_at AS _inserted_timestamp
FROM decoded_transfers
JOIN (FROM warehouse_loads WHERE dataset = 'decoded_transfers') USING (chain_id, dt)
LEFT JOIN dim_contract_metadata USING (chain_id, contract)
