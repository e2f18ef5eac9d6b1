name: analytics
profile: analytics

seed-paths: ["data"]

flags:
  send_anonymous_usage_stats: false

vars:
  # For this project's models alone, so that the package's LiveQuery models stay switched off.
  analytics:
    UPDATE_UDFS_AND_SPS: true

models:
  fsc_views:
    +enabled: true
  analytics:
    transfers:
      +tags: transfers
    finance:
      +tags: finance
    privacy:
      +tags: privacy
