-- One row per chain and UTC date, from the lake's first date to its last.
-- is_whole says that the date is published; a date that is open or missing is not.
-- A genesis that is dated 1970 has its row, and the decades after it have none.
--
-- inputs: warehouse_loads, warehouse_manifest
WITH calendar AS (
  SELECT chain_id, unnest(generate_series(min(dt), max(dt), INTERVAL 1 DAY))::DATE AS dt, max(inserted_at) AS latest
  FROM warehouse_loads
  WHERE dataset = 'raw_blocks'
  GROUP BY chain_id, warehouse_loads.dt = DATE '1970-01-01'
)
SELECT
  chain_id,
  dt,
  date_trunc('week', dt)::DATE AS week,
  date_trunc('month', dt)::DATE AS month,
  date_trunc('quarter', dt)::DATE AS quarter,
  year(dt) AS year,
  isodow(dt) AS day_of_week,
  from_block,
  to_block,
  from_block IS NOT NULL AS is_whole,
  coalesce(built_at, latest) AS _inserted_timestamp
FROM calendar
LEFT JOIN (FROM warehouse_manifest WHERE dataset = 'raw_blocks') USING (chain_id, dt)
