name: analytics
profile: analytics

seed-paths: ["data"]

flags:
  send_anonymous_usage_stats: false

models:
  analytics:
    finance:
      +tags: finance
