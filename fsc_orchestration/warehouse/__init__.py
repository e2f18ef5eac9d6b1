"""The ledger's export to DuckDB or Snowflake."""
