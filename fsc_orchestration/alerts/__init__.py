"""Incidents, and the alerts that tell of them."""
