import os

# Set before any test imports Dagster, dbt or the Snowflake connector: nothing may leave loopback.
for name in [name for name in os.environ if name.startswith(("GITHUB_", "FSC_", "START_GHA", "DAGSTER_"))]:
    del os.environ[name]
os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
    GITHUB_API_URL="http://127.0.0.1:9",
)

from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
