# What a stock Dagster instance needs. `dagster dev` reads this file; `fsc dev` writes its own.
telemetry:
  enabled: false

# Without threads, sensors run one after another, and a slow one delays the dispatches.
sensors:
  use_threads: true
  num_workers: 8

# Mirrored runs use no worker, but count against this limit. Under a limit, at most half are shown live.
concurrency:
  runs:
    max_concurrent_runs: -1

# Our sensors tick every few seconds, and a schedule's ticks are otherwise kept for ever.
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days: {skipped: 1, success: 30, failure: 30, started: 30}
