-- One row per address that the lake knows to be a contract: it was created here, it logged on a whole date, or it is
-- configured. A contract that did none of these looks like any other address.
--
-- inputs: decoded_contract_creations, curated_daily_addresses, dim_contract_metadata
SELECT chain_id, contract FROM decoded_contract_creations
UNION
SELECT chain_id, contract FROM curated_daily_addresses
UNION
SELECT chain_id, contract FROM dim_contract_metadata
