"""Every use of a Dagster API that is not public. Check these when Dagster is upgraded."""
