"""What `fsc dev` and `fsc serve` run: Dagster's processes under a supervisor, and a watchdog beside them."""
