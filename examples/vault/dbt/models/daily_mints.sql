-- One row per UTC date with a mint of the vault's token.
-- A run takes the dates that were filled or rebuilt since it last saw them, however old they are. It compares date by
-- date: with one high-water mark, a date that a slower writer commits late would be lost.
{{ config(materialized="incremental", incremental_strategy="delete+insert", unique_key=["chain_id", "dt"]) }}

SELECT chain_id, dt, count(*) AS mints, sum(amount) AS minted, max(_inserted_timestamp) AS _inserted_timestamp
FROM {{ source("varve", "ez_token_transfers") }} transfers
WHERE name = 'vault' AND from_addr = '0x0000000000000000000000000000000000000000'
{% if is_incremental() %}
  AND NOT EXISTS (
    FROM {{ this }} seen
    WHERE seen.chain_id = transfers.chain_id AND seen.dt = transfers.dt
      AND seen._inserted_timestamp >= transfers._inserted_timestamp
  )
{% endif %}
GROUP BY chain_id, dt
