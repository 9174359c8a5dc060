# The views that `varve catalog --for duckdb` makes in lake.duckdb.
sources:
  - name: varve
    schema: main
    tables:
      - name: ez_token_transfers
