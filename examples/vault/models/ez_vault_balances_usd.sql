-- One row per holder of the vault's token and UTC date, valued at the latest price on or before that date.
-- balance is exact; usd_f64 is a float, and null before the first price.
--
-- inputs: ez_daily_balances, prices
SELECT balances.chain_id, balances.dt, holder, balance, price_usd, units_f64 * price_usd AS usd_f64
FROM (FROM ez_daily_balances WHERE symbol = 'vUSD') balances
ASOF LEFT JOIN prices ON prices.token = balances.contract AND prices.date <= balances.dt
