-- One row per UTC date: the vault's deposits, and the fees that it kept, in the token's smallest unit.
-- Deposits from before the upgrade have no fee, and count as free.
--
-- inputs: decoded_vault_deposit
-- key: dt
-- audit fees_within_deposits: SELECT * FROM vault_daily_revenue WHERE fee_revenue > deposited
SELECT
  count(*) AS deposits,
  coalesce(sum(amount), 0::BIGNUM) AS deposited,
  coalesce(sum(fee), 0::BIGNUM) AS fee_revenue
FROM decoded_vault_deposit
