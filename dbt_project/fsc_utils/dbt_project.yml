name: fsc_utils
version: "0.1.0"
config-version: 2
require-dbt-version: ">=1.7.0"

on-run-start: "{{ fsc_utils.check_duckdb_merge_overrides() }}"

models:
  fsc_utils:
    hooks:
      +enabled: "{{ (target.type == 'duckdb') | as_bool }}"
