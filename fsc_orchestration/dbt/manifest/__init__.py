"""dbt's manifests, as one graph of tables."""
