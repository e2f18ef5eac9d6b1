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
