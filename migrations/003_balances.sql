-- A balance is null unless it is known to be the token's own. net_flow always holds the sum of the transfers.
ALTER TABLE token_balances ADD COLUMN IF NOT EXISTS net_flow numeric, ALTER COLUMN balance DROP NOT NULL;
UPDATE token_balances SET net_flow = coalesce(net_flow, balance), balance = NULL;
ALTER TABLE token_balances ALTER COLUMN net_flow SET NOT NULL;
CREATE INDEX IF NOT EXISTS token_balances_by_contract ON token_balances (chain_id, contract);

-- What is known of each token that has moved, or that was created after a gap.
CREATE TABLE IF NOT EXISTS served_tokens (
  chain_id bigint NOT NULL,
  contract text COLLATE "C" NOT NULL,
  first_block bigint NOT NULL,
  -- Whether every block from the token's start on is under its sums.
  has_start boolean NOT NULL,
  -- Set once one of its holders has ended a block below zero: that block, or an earlier one that was written with it.
  negative_at bigint,
  PRIMARY KEY (chain_id, contract)
);
CREATE INDEX IF NOT EXISTS served_tokens_by_block ON served_tokens (chain_id, first_block);
CREATE INDEX IF NOT EXISTS served_tokens_below_zero ON served_tokens (chain_id, negative_at) WHERE negative_at IS NOT NULL;

-- The projector makes the tier again when it finds another version here.
TRUNCATE served_tokens;
UPDATE served_status SET decoder_version = '';
