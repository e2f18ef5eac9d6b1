"""Cron, the workflows CSV, workflow files, and the checks on them."""
