vault:
  target: lake
  outputs:
    lake:
      type: duckdb
      path: lake.duckdb
