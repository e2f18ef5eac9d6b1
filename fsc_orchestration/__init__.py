"""Punctual GitHub workflow runs from a dbt seed, watched and switched in Dagster."""
