"""Writes a dbt staging model from JSON."""
