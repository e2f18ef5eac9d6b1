"""What we assume of Dagster's non-public parts, where a change in them would otherwise raise no error."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from dagster import DagsterInstance, DagsterRunStatus, RunsFilter
from dagster._annotations import is_public
from dagster._core.definitions.run_request import InstigatorType
from sqlalchemy import Engine, event

import fsc_orchestration
from fsc_orchestration.defs.internals import runs, storage
from fsc_orchestration.times import utc_now

PACKAGE = Path(fsc_orchestration.__file__).parent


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


@pytest.mark.parametrize(
    ("more", "index"),
    [({"job_name": "job"}, "idx_runs_by_job"), ({"statuses": [DagsterRunStatus.STARTED]}, "idx_run_status")],
)
def test_a_tag_that_is_on_every_run_does_not_lead_the_search(our_instance, more, index):
    queries = []

    def note(connection, cursor, statement, parameters, *_):
        queries.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        our_instance.get_run_records(RunsFilter(tags={".dagster/repository": "ours"}, **more), limit=30)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    statement, parameters = queries[-1]

    with our_instance.run_storage.connect() as db:
        assert index in db.exec_driver_sql(f"explain query plan {statement}", parameters).first()[-1]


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
    rig.schedule("ingest,0 * * * *,", "report,,ingest", columns="after")
    loaded = load(any_instance, clock=utc_now)
    ours, ui = loaded.automations, loaded.ui

    for name in ("models__ingest", "models__report"):
        ours.move(name, on=False, at=utc_now())
        assert not ui.is_on(name)
        assert not ours.moved_after(name, utc_now() + timedelta(seconds=1))

        for on in (True, False):
            before = utc_now()
            ui.click(name, on=on)
            assert (ours.positions()[name], ours.moved_after(name, before)) == (on, True)
            assert (ours.started_at(name) is not None) == on


def test_dagster_reads_our_ticks_and_an_instant_has_only_one(rig, load, any_instance):
    rig.schedule("ingest,0 * * * *")
    loaded, name, at = load(any_instance), "models__ingest", rig.at("10:00")
    for _ in range(2):
        loaded.automations.add_tick(name, at, "Waiting.")

    loaded.automations.set_tick(name, at, "Paused.", [])
    assert [(tick.timestamp, tick.skip_reason) for tick in loaded.ui.ticks(name)] == [
        (at.timestamp(), "Paused.")
    ]

    loaded.automations.prune_ticks(name, before=rig.at("10:01"))
    assert loaded.ui.ticks(name) == []
