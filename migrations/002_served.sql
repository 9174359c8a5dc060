-- The served tier, which varve project derives from the lake and the head topic. It can always be made again.
-- Addresses compare as bytes, which is right for hex and makes their indexes several times as fast.

-- The projector's cursor, which moves in the same transaction as the rows, and what the tier can vouch for.
CREATE TABLE IF NOT EXISTS served_status (
  chain_id bigint PRIMARY KEY,
  block_number bigint NOT NULL,
  cursor text NOT NULL,
  safe_block bigint,
  safe_hash text,
  history_from_block bigint NOT NULL,
  skipped jsonb NOT NULL,
  rows_from_block bigint NOT NULL,
  decoder_version text NOT NULL,
  lake_complete boolean NOT NULL,
  complete boolean NOT NULL,
  balances_complete boolean NOT NULL,
  updated_at timestamptz NOT NULL
);

CREATE TABLE IF NOT EXISTS served_blocks (
  chain_id bigint NOT NULL,
  block_number bigint NOT NULL,
  block_hash text NOT NULL,
  parent_hash text NOT NULL,
  block_timestamp timestamptz NOT NULL,
  transaction_count integer NOT NULL,
  log_count integer NOT NULL,
  gas_used bigint NOT NULL,
  base_fee_per_gas numeric,
  is_final boolean NOT NULL,
  PRIMARY KEY (chain_id, block_number)
);

CREATE TABLE IF NOT EXISTS served_transfers (
  chain_id bigint NOT NULL,
  block_number bigint NOT NULL,
  log_index integer NOT NULL,
  batch_index integer NOT NULL,
  block_timestamp timestamptz NOT NULL,
  transaction_hash text NOT NULL,
  standard text,
  contract text COLLATE "C" NOT NULL,
  from_addr text COLLATE "C" NOT NULL,
  to_addr text COLLATE "C" NOT NULL,
  amount numeric,
  token_id numeric,
  moves_balance boolean NOT NULL,
  is_final boolean NOT NULL,
  PRIMARY KEY (chain_id, block_number, log_index, batch_index)
);

CREATE TABLE IF NOT EXISTS served_events (
  chain_id bigint NOT NULL,
  block_number bigint NOT NULL,
  log_index integer NOT NULL,
  name text NOT NULL,
  block_timestamp timestamptz NOT NULL,
  transaction_hash text NOT NULL,
  contract text COLLATE "C" NOT NULL,
  event text NOT NULL,
  signature text NOT NULL,
  args jsonb NOT NULL,
  is_final boolean NOT NULL,
  PRIMARY KEY (chain_id, block_number, log_index, name)
);

-- Factories' children, some of which the lake does not know yet.
CREATE TABLE IF NOT EXISTS served_children (
  chain_id bigint NOT NULL,
  block_number bigint NOT NULL,
  factory text NOT NULL,
  address text NOT NULL,
  PRIMARY KEY (chain_id, block_number, factory, address)
);

-- A holder with no row holds nothing. Free room in each page lets an update leave the index alone.
CREATE TABLE IF NOT EXISTS token_balances (
  chain_id bigint NOT NULL,
  contract text COLLATE "C" NOT NULL,
  holder text COLLATE "C" NOT NULL,
  balance numeric NOT NULL,
  PRIMARY KEY (chain_id, holder, contract)
) WITH (fillfactor = 80);

CREATE TABLE IF NOT EXISTS served_daily_active (
  chain_id bigint NOT NULL,
  dt date NOT NULL,
  contract text COLLATE "C" NOT NULL,
  active_addresses bigint NOT NULL,
  transaction_count bigint NOT NULL,
  transfer_count bigint NOT NULL,
  PRIMARY KEY (chain_id, dt, contract)
);

CREATE TABLE IF NOT EXISTS served_daily_metrics (
  chain_id bigint NOT NULL,
  dt date NOT NULL,
  block_count bigint NOT NULL,
  transaction_count bigint NOT NULL,
  failed_transaction_count bigint NOT NULL,
  log_count bigint NOT NULL,
  transfer_count bigint NOT NULL,
  senders bigint NOT NULL,
  active_addresses bigint NOT NULL,
  gas_used bigint NOT NULL,
  fees numeric NOT NULL,
  base_fees numeric NOT NULL,
  l1_fees numeric NOT NULL,
  PRIMARY KEY (chain_id, dt)
);

-- Which curated partitions the two tables above are copies of.
CREATE TABLE IF NOT EXISTS served_partitions (
  chain_id bigint NOT NULL,
  dataset text NOT NULL,
  dt date NOT NULL,
  checksum text NOT NULL,
  PRIMARY KEY (chain_id, dataset, dt)
);

-- This file runs again when one of its tables has been dropped. The others would then vouch for rows that are gone.
TRUNCATE served_status, served_blocks, served_transfers, served_events, served_children, token_balances,
  served_daily_active, served_daily_metrics, served_partitions;
