"""What we assume of Dagster's non-public parts, where a change in them would otherwise raise no error."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from dagster import DagsterInstance
from dagster._annotations import is_public
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_representation.external import RemoteRepository
from dagster._core.remote_representation.external_data import RepositorySnap
from dagster._core.remote_representation.handle import RepositoryHandle
from sqlalchemy import Engine, event

import fsc_orchestration
from fsc_orchestration.config import Config, Retention
from fsc_orchestration.defs.internals import runs, storage
from fsc_orchestration.defs.internals.schedules import ScheduleSwitches
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.serve.dagster_home import make_dagster_home
from fsc_orchestration.times import utc_now

PACKAGE = Path(fsc_orchestration.__file__).parent


@pytest.fixture
def our_instance(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", "")  # So that it is put back.
    make_dagster_home(
        Config(tmp_path / "fsc.toml", tmp_path / "home", retention=Retention(timedelta(hours=60)))
    )
    with DagsterInstance.get() as instance:
        yield instance


def test_only_the_internals_folder_uses_what_is_not_public():
    found = []
    for file in PACKAGE.rglob("*.py"):
        if file.parent.name != "internals":
            source = file.read_text()
            found += re.findall(r"(?:from|import) (dagster\w*\.\w+|dagster_shared)", source)
            calls = (
                re.findall(r"instance\.(\w+)", source)
                if "import dagster" in source or "from dagster" in source
                else []
            )
            found += [name for name in calls if not is_public(getattr(DagsterInstance, name))]

    assert found == []


@pytest.mark.parametrize("ours", [storage.Runs, storage.Schedules, storage.Events, runs.Launcher])
def test_whatever_we_override_is_still_there(ours):
    overridden = [name for name, value in vars(ours).items() if callable(value)]

    assert overridden
    assert [name for name in overridden if not hasattr(ours.__base__, name)] == []


def test_mirroring_opens_no_new_connection_once_it_is_warm(rig, load, our_instance):
    rig.schedule("ingest,* * * * *")
    mirror, opened = load(our_instance).mirror, []
    rig.run_until("10:00:30")
    mirror.catch_up()
    rig.run_until("10:01:30")

    def note(*_):
        opened.append(True)

    event.listen(Engine, "connect", note)
    try:
        mirror.catch_up()
    finally:
        event.remove(Engine, "connect", note)

    assert (our_instance.get_runs_count(), opened) == (2, [])


def test_our_storage_tells_the_truth_about_an_older_schema(our_instance):
    with our_instance.schedule_storage.connect() as db:
        db.exec_driver_sql("DROP TABLE instigators")

    assert not our_instance.schedule_storage.has_instigators_table()


def test_dagster_deletes_ticks_as_our_retention_says(our_instance):
    def days(kind):
        return {status.value: days for status, days in our_instance.get_tick_retention_settings(kind).items()}

    assert days(InstigatorType.SCHEDULE) == {"STARTED": 3, "SUCCESS": 3, "FAILURE": 3, "SKIPPED": 3}
    assert days(InstigatorType.SENSOR) == {"STARTED": 3, "SUCCESS": 3, "FAILURE": 3, "SKIPPED": 1}


def test_we_and_dagster_each_see_the_other_move_a_switch(rig, load, any_instance):
    rig.schedule("ingest,0 * * * *")
    location = load(any_instance).location
    handle = RepositoryHandle.for_test(location_name="scheduler", repository_name="__repository__")
    repository = RemoteRepository(
        RepositorySnap.from_def(location.repository), handle, auto_materialize_use_sensors=False
    )
    schedule, ours = repository.get_schedule("models__ingest"), ScheduleSwitches(any_instance, location)
    with rig.ledger.read() as db:
        [stored] = stored_schedules.entries(db).values()

    ours.move(stored, on=False)
    assert not any_instance.get_instigator_state(
        schedule.get_remote_origin_id(), schedule.selector_id
    ).is_running
    assert not ours.moved_after(stored.name, moved_at := utc_now())

    any_instance.start_schedule(schedule)
    assert (ours.positions(), ours.moved_after(stored.name, moved_at)) == ({stored.name: True}, True)

    moved_at = utc_now()
    any_instance.stop_schedule(schedule.get_remote_origin_id(), schedule.selector_id, schedule)
    assert (ours.positions(), ours.moved_after(stored.name, moved_at)) == ({stored.name: False}, True)
