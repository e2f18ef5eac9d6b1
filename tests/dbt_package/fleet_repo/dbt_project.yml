name: polygon_models
version: "1.0.0"
config-version: 2
profile: analytics

seed-paths: ["data"]

models:
  +copy_grants: true
  +on_schema_change: append_new_columns
  polygon_models:
    +pre-hook: "{{ fsc_utils.set_query_tag() }}"

tests:
  +store_failures: true

vars:
  fsc_repo: Acme/Models
