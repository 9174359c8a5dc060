-- One row per ERC-20 token, holder and UTC date on which the holder ends with a balance other than zero.
-- A balance is the exact sum of the transfers that the lake holds, so it is the true one only when history_from is
-- before the token's first transfer; otherwise it may be negative. Filter by contract.
--
-- inputs: decoded_transfers, dim_contract_metadata, warehouse_loads
WITH changes AS (
  SELECT chain_id, contract, holder, dt, sum(change) AS change
  FROM (
    SELECT chain_id, dt, contract, unnest([to_addr, from_addr]) AS holder, unnest([amount, -amount]) AS change
    FROM decoded_transfers
    WHERE standard = 'erc20'
  )
  WHERE holder <> '0x0000000000000000000000000000000000000000'
  GROUP BY ALL
),
steps AS (
  SELECT chain_id, contract, holder, dt AS since, lead(dt) OVER history AS until, sum(change) OVER history AS balance
  FROM changes
  WINDOW history AS (PARTITION BY chain_id, contract, holder ORDER BY dt)
),
dates AS (
  SELECT chain_id, dt, min(dt) OVER earlier AS history_from, max(inserted_at) OVER earlier AS inserted_at
  FROM warehouse_loads
  WHERE dataset = 'decoded_transfers'
  WINDOW earlier AS (PARTITION BY chain_id ORDER BY dt)
)
SELECT
  steps.chain_id,
  dt,
  steps.contract,
  holder,
  balance,
  symbol,
  decimals,
  balance::DOUBLE / 10 ** decimals AS units_f64,
  history_from,
  inserted_at AS _inserted_timestamp
FROM steps
JOIN dates ON dates.chain_id = steps.chain_id AND dt >= since AND dt < coalesce(until, DATE 'infinity')
LEFT JOIN dim_contract_metadata token ON token.chain_id = steps.chain_id AND token.contract = steps.contract
WHERE balance <> 0
