"""What dbt built, failed or skipped in a run."""
