"""Verdicts, incidents, and the wording and delivery of alerts."""
