"""Manifests, lineage, run logs, native commands and the model generator."""
