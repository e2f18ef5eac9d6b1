name: fsc_views
version: "0.1.0"
config-version: 2
require-dbt-version: ">=1.7.0"

on-run-start: "{{ fsc_views.prepare_export_tables() }}"

# Off until a project asks for them, because many projects have models of these names that call the macros.
# For the same reason they have no YAML: dbt would apply it to the project's models.
models:
  fsc_views:
    +enabled: false
    +materialized: view
    hooks:
      +enabled: true
