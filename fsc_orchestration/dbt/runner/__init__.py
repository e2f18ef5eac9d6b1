"""Running dbt here, in place of a GitHub workflow."""
