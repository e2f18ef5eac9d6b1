"""Dagster definitions. They translate and decide nothing."""
