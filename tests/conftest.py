import os
from random import Random

import pytest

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

from tests.health.webhook import Webhook  # noqa: E402
from tests.simulation.parts import app_environment  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would skip.")
    parser.addoption("--shuffle", metavar="SEED", help="Run each file's tests in an order drawn from SEED.")


# Before pytest's own hook, which then gathers the tests that share a parametrized fixture.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if seed := config.getoption("--shuffle"):
        items.sort(key=lambda item: (item.path, Random(f"{seed} {item.nodeid}").random()))
    # The tests of the whole product take longest, so they start first.
    items.sort(key=lambda item: item.path.parent.name != "product")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped, which --no-skips forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def app():
    """The environment of a GitHub App."""
    return app_environment()


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook
