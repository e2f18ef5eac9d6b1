"""Moving schedules over from GitHub cron and Snowflake tasks."""
