-- One row per ERC-20 token, holder and UTC date on which the holder's transfers so far do not add up to zero.
-- net_flow is that exact sum. balance is the same number where it is known to be the token's own: the lake has every
-- block from the token's start to that date, and no holder has ended a block below zero. Elsewhere it is null, and
-- unknown_because says why. history_from is the first date from which the lake has the token's logs. Filter by contract.
--
-- inputs: decoded_transfers, decoded_contract_creations, dim_contract_metadata, warehouse_history, warehouse_starts,
--   warehouse_loads
WITH moves AS (
  SELECT chain_id, contract, holder, dt, block_number, sum(change) AS change
  FROM (
    SELECT chain_id, dt, block_number, contract, unnest([to_addr, from_addr]) AS holder, unnest([amount, -amount]) AS change
    FROM decoded_transfers
    WHERE standard = 'erc20'
  )
  WHERE holder <> '0x0000000000000000000000000000000000000000'
  GROUP BY ALL
),
daily AS (
  SELECT chain_id, contract, holder, dt, min(block_number) AS first_block, arg_max(flow, block_number) AS net_flow, min(flow) < 0 AS is_negative
  FROM (SELECT *, sum(change) OVER (PARTITION BY chain_id, contract, holder ORDER BY block_number) AS flow FROM moves)
  GROUP BY ALL
),
steps AS (
  SELECT chain_id, contract, holder, dt AS since, net_flow, is_negative,
    lead(dt) OVER (PARTITION BY chain_id, contract, holder ORDER BY dt) AS until,
    min(first_block) OVER (PARTITION BY chain_id, contract) AS first_block
  FROM daily
),
configured AS (
  SELECT chain_id, contract, max(start_block) AS start_block, min(kept_from) AS kept_from FROM warehouse_starts GROUP BY ALL
),
created AS (
  SELECT chain_id, contract, min(block_number) AS created_at FROM decoded_contract_creations GROUP BY ALL
),
-- A start that lies after the token's first transfer is none.
started AS (
  SELECT steps.*, is_scoped, unbroken_from, if(is_scoped, kept_from, 0) AS kept_from,
    greatest(if(start_block <= first_block, start_block, 0), if(created_at <= first_block, created_at, 0)) AS start_block
  FROM steps
  JOIN warehouse_history ON warehouse_history.chain_id = steps.chain_id AND dt = since
  LEFT JOIN configured ON configured.chain_id = steps.chain_id AND configured.contract = steps.contract
  LEFT JOIN created ON created.chain_id = steps.chain_id AND created.contract = steps.contract
),
-- After a gap a sum may be negative for that reason alone, which says nothing of the dates before it.
judged AS (
  SELECT * EXCLUDE (unbroken_from),
    coalesce(bool_or(is_negative AND start_block >= greatest(unbroken_from, kept_from) AND unbroken_from IS NOT NULL)
      OVER (PARTITION BY chain_id, contract), false) AS has_negative
  FROM started
),
dates AS (
  SELECT chain_id, dt, to_block, unbroken_from,
    min(unbroken_from) OVER earlier AS lake_from, max(inserted_at) OVER earlier AS inserted_at
  FROM warehouse_history LEFT JOIN (FROM warehouse_loads WHERE dataset = 'decoded_transfers') USING (chain_id, dt)
  WINDOW earlier AS (PARTITION BY chain_id ORDER BY dt)
),
begun AS (
  SELECT judged.*, first_date.dt AS history_from
  FROM judged ASOF LEFT JOIN (SELECT chain_id, to_block, min(dt) AS dt FROM warehouse_history GROUP BY ALL) first_date
    ON first_date.chain_id = judged.chain_id AND greatest(start_block, kept_from) <= first_date.to_block
  WHERE net_flow <> 0
),
explained AS (
  SELECT begun.*, dt, inserted_at, CASE
    WHEN kept_from IS NULL OR start_block < greatest(kept_from, lake_from) THEN 'its start is not in the lake'
    WHEN unbroken_from IS NULL OR start_block < unbroken_from THEN 'blocks are missing or not decoded'
    WHEN has_negative THEN 'a holder is below zero'
  END AS unknown_because
  FROM begun JOIN dates ON dates.chain_id = begun.chain_id AND dt >= since AND dt < coalesce(until, DATE 'infinity')
  WHERE inserted_at IS NOT NULL
)
SELECT
  chain_id,
  dt,
  contract,
  holder,
  if(unknown_because IS NULL, net_flow, NULL) AS balance,
  symbol,
  decimals,
  balance::DOUBLE / 10 ** decimals AS units_f64,
  history_from,
  inserted_at AS _inserted_timestamp,
  net_flow,
  unknown_because,
  name
FROM explained LEFT JOIN dim_contract_metadata USING (chain_id, contract)
