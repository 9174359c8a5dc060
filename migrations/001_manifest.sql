-- A mirror of the lake's records: one row per table and published date. The lake is the truth.
CREATE TABLE IF NOT EXISTS warehouse_manifest (
  dataset text NOT NULL,
  chain_id bigint NOT NULL,
  dt date NOT NULL,
  from_block bigint NOT NULL,
  to_block bigint NOT NULL,
  row_count bigint,
  checksum text,
  decoder_version text NOT NULL,
  status text NOT NULL CHECK (status IN ('pending', 'running', 'done', 'failed')),
  attempts integer NOT NULL,
  built_at timestamptz,
  previous_checksum text,
  checks text NOT NULL,
  error text,
  PRIMARY KEY (dataset, chain_id, dt)
);
CREATE INDEX IF NOT EXISTS warehouse_manifest_by_date ON warehouse_manifest (chain_id, dt);
