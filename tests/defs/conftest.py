"""The scheduler's definitions on a real Dagster instance, fed by a ledger whose clock a test moves."""

import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest
from dagster import DagsterInstance, Definitions, SensorEvaluationContext
from dagster._core.remote_origin import RegisteredCodeLocationOrigin

from fsc_orchestration.config import Config, Retention
from fsc_orchestration.defs.asset_keys import repo_switch_names
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.schedules import Automations
from fsc_orchestration.defs.internals.storage import create_files
from fsc_orchestration.defs.scheduler.health_checks import repo_checks
from fsc_orchestration.defs.scheduler.mirror import Mirror
from fsc_orchestration.defs.scheduler.pause_sync import PauseSync
from fsc_orchestration.defs.scheduler.sensors import fsc_dispatch
from fsc_orchestration.defs.scheduler.workflows import (
    any_workflow_job,
    repo_sensor,
    workflow_asset,
    workflow_job,
    workflow_schedule,
    workflow_sensor,
)
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.serve.dagster_home import make_dagster_home
from fsc_orchestration.times import utc_now
from tests.defs.ui import Ui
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


@pytest.fixture(scope="session")
def empty_storage(tmp_path_factory):
    create_files(folder := tmp_path_factory.mktemp("storage"))
    return folder


@pytest.fixture
def our_instance(tmp_path, monkeypatch, empty_storage):
    shutil.copytree(empty_storage, tmp_path / "home/dagster")  # Creating the tables is slow.
    monkeypatch.setenv("DAGSTER_HOME", "")  # So that it is put back.
    make_dagster_home(
        Config(tmp_path / "fsc.toml", tmp_path / "home", retention=Retention(timedelta(hours=60)))
    )
    with DagsterInstance.get() as instance:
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
    def load(instance, *, clock=rig.clock):
        with rig.ledger.read() as db:
            entries = stored_schedules.entries(db)
        assets = {key: workflow_asset(entry.schedule) for key, entry in entries.items()}
        start_on = rig.config.start_on
        repository = Definitions(
            assets=assets.values(),
            asset_checks=[repo_checks(REPO, list(entries))],
            jobs=[*(workflow_job(entry, assets) for entry in entries.values()), any_workflow_job()],
            schedules=[*filter(None, (workflow_schedule(e, start_on=start_on) for e in entries.values()))],
            sensors=[
                fsc_dispatch,
                repo_sensor(REPO, repo_switch_names([REPO])[REPO], start_on=start_on),
                *filter(None, (workflow_sensor(entry, start_on=start_on) for entry in entries.values())),
            ],
        ).get_repository_def()
        origin = RegisteredCodeLocationOrigin("scheduler")
        location = Location(
            SensorEvaluationContext(None, repository_def=repository, code_location_origin=origin)
        )
        automations = Automations(instance, location)
        return SimpleNamespace(
            location=location,
            automations=automations,
            mirror=Mirror(rig.ledger, instance, location, automations, clock),
            pause_sync=PauseSync(rig.ledger, instance, automations, [REPO], clock),
            ui=Ui(instance, location, clock),
        )

    return load
