import asyncio

import pytest
from dagster._core.loader import LoadingContextForTest

from fsc_orchestration.defs.asset_keys import csv_check, health_check
from fsc_orchestration.defs.scheduler.health_checks import CheckPublisher
from fsc_orchestration.defs.scheduler.workflow_files import WorkflowFileChecker
from fsc_orchestration.dispatch.csv_sync import read_folders
from fsc_orchestration.health.cache import HealthCache
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.system_state import Heartbeat
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER
from fsc_orchestration.testing.github import Outcome
from tests.simulation.rig import REPO

HEALTHY = health_check(Key(REPO, "ingest"))


def publisher(rig, instance):
    checks, health = CheckPublisher(rig.ledger, instance, [REPO]), HealthCache()

    def publish():
        with rig.ledger.read() as db:
            health.refresh(db, rig.clock())
        checks.publish(health.verdicts)

    return checks, publish


def history(instance, key):
    return instance.event_log_storage.get_asset_check_execution_history(key, limit=100)


def shown(instance, key=HEALTHY):
    """The result that the UI shows, by the UI's own rule. None is "Not Evaluated"."""
    for latest in history(instance, key)[:1]:
        if asyncio.run(latest.targets_latest_materialization(LoadingContextForTest(instance))):
            return latest.evaluation
    return None


def test_a_workflow_that_keeps_succeeding_stays_evaluated(rig, load, any_instance):
    rig.schedule("ingest,* * * * *")
    mirror, (checks, publish) = load(any_instance).mirror, publisher(rig, any_instance)
    publish()

    for minute in range(2):
        rig.run_until(f"10:0{minute}:30")
        mirror.catch_up()
        checks.renew()
        assert shown(any_instance).passed
        publish()
        assert shown(any_instance).description == "Healthy."


def test_neither_a_quiet_tick_nor_a_restart_repeats_a_result(rig, load, our_instance):
    rig.schedule("ingest,* * * * *")
    rig.run_until("10:00:30")
    load(our_instance).mirror.catch_up()

    for _ in range(2):
        _, publish = publisher(rig, our_instance)
        publish()
        publish()

    assert len(history(our_instance, HEALTHY)) == 1


@pytest.mark.parametrize(("conclusion", "passed"), [("failure", False), ("success", True)])
def test_only_a_success_mends_a_workflow_and_neither_a_pause_nor_its_end(
    rig, our_instance, conclusion, passed
):
    rig.schedule("ingest,* * * * *", script=Outcome(conclusion))
    rig.run_until("10:00:30")
    rig.flip(on=False, note="mending it")
    rig.run_until("10:15:30", every=60)
    _, publish = publisher(rig, our_instance)

    publish()
    assert shown(our_instance).passed == passed
    assert "mending it" in " ".join(shown(our_instance).description.split())

    rig.flip(on=True)
    publish()
    assert shown(our_instance).passed == passed

    rig.workflow("ingest").script = Outcome()
    rig.run_until("10:16:30")
    publish()
    assert shown(our_instance).passed


@pytest.mark.parametrize(
    ("file", "text", "fix"),
    [
        ("injest.yml", "on: workflow_dispatch", "Did you mean"),
        ("ingest.yml", "on: push", "Add workflow_dispatch"),
    ],
)
def test_a_row_that_its_workflow_file_does_not_fit_is_bad_until_mended(rig, our_instance, file, text, fix):
    rig.schedule("ingest,* * * * *")
    folder = rig.folder / REPO / WORKFLOWS_FOLDER
    (folder / "ingest.yml").unlink()
    (folder / file).write_text(text)
    checker = WorkflowFileChecker(rig.ledger, rig.config, rig.scheduler.github)
    _, publish = publisher(rig, our_instance)

    def after_a_reload():
        checker.run(read_folders(rig.config))
        with rig.ledger.write() as db:
            system_state.save_heartbeat(db, "reload", Heartbeat(rig.clock()))
        publish()
        return shown(our_instance, csv_check(REPO))

    publish()
    assert shown(our_instance, csv_check(REPO)) is None
    assert (after_a_reload().passed, fix in after_a_reload().description) == (False, True)

    (folder / "ingest.yml").write_text("on: workflow_dispatch")
    assert after_a_reload().passed


def test_a_frequent_rows_success_does_not_blank_a_rare_rows_failure(rig, load, our_instance):
    rows = "ingest,0 * * * *,mode=full", "ingest,1-59 * * * *,mode=fast"
    rig.schedule(*rows, columns="inputs", inputs={"mode": {}}, script=Outcome("failure"))
    mirror, (_, publish) = load(our_instance).mirror, publisher(rig, our_instance)
    rig.run_until("10:00:30")
    rig.workflow("ingest").script = Outcome()

    for minute in (1, 2):
        rig.run_until(f"10:0{minute}:30")
        mirror.catch_up()
        publish()
        assert shown(our_instance).passed is False
