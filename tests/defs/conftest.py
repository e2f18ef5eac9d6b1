"""The scheduler's definitions on a real Dagster instance, fed by a ledger whose clock a test moves."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from dagster import DagsterInstance, Definitions, SensorEvaluationContext
from dagster._core.remote_origin import RegisteredCodeLocationOrigin

from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.scheduler.health_checks import repo_checks
from fsc_orchestration.defs.scheduler.mirror import Mirror
from fsc_orchestration.defs.scheduler.workflows import workflow_asset, workflow_job, workflow_schedule
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.times import utc_now
from tests.servers import postgres
from tests.simulation.rig import REPO, Rig


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, start=utc_now().replace(hour=9, minute=59, second=0) - timedelta(days=1)) as rig:
        yield rig


@pytest.fixture
def stock_instance(tmp_path):
    with DagsterInstance.local_temp(str(tmp_path)) as instance:
        yield instance


@pytest.fixture(params=["sqlite", "postgres"])
def any_instance(request, tmp_path):
    if request.param == "sqlite":
        yield request.getfixturevalue("stock_instance")
        return
    with postgres() as server:
        url = server.new_database().replace("postgresql:", "postgresql+psycopg2:")
        with DagsterInstance.local_temp(
            str(tmp_path), {"storage": {"postgres": {"postgres_url": url}}}
        ) as it:
            yield it


@pytest.fixture
def load(rig):
    def load(instance):
        with rig.ledger.read() as db:
            entries = stored_schedules.entries(db)
        assets = {key: workflow_asset(entry.schedule) for key, entry in entries.items()}
        repository = Definitions(
            assets=assets.values(),
            asset_checks=[repo_checks(REPO, list(entries))],
            jobs=[workflow_job(entry, assets) for entry in entries.values()],
            schedules=[workflow_schedule(entry, start_on=True) for entry in entries.values()],
        ).get_repository_def()
        origin = RegisteredCodeLocationOrigin("scheduler")
        location = Location(
            SensorEvaluationContext(None, repository_def=repository, code_location_origin=origin)
        )
        return SimpleNamespace(location=location, mirror=Mirror(rig.ledger, instance, location))

    return load
