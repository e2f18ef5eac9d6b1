from datetime import timedelta

from dagster import AssetCheckEvaluation, AssetKey, AssetMaterialization, job, op

from fsc_orchestration.config import Retention
from fsc_orchestration.defs.asset_keys import asset_key, health_check
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler.health_checks import FailedJobs
from fsc_orchestration.defs.scheduler.retention import prune
from fsc_orchestration.ledger import system_state
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import utc_now
from tests.simulation.rig import REPO

INGEST = Key(REPO, "ingest")


def a_job(name, *, fails=False, tags=None):
    @op
    def work():
        assert not fails

    @job(name=name, tags=tags)
    def one_step():
        work()

    return one_step


def test_only_our_old_history_goes_and_the_latest_state_stays(rig, load, any_instance):
    instance, check = any_instance, health_check(INGEST)
    rig.schedule("ingest,* * * * *")
    loaded = load(instance)
    rig.run_until("10:02:30")
    while loaded.mirror.catch_up():
        pass
    latest = instance.get_runs()[0].run_id
    theirs = a_job("theirs").execute_in_process(instance=instance).run_id
    for passed in (True, False):
        instance.report_runless_asset_event(AssetMaterialization("model", tags={OURS: "true"}))
        instance.report_runless_asset_event(
            AssetMaterialization("their_model", metadata={"quoted": {OURS: "true"}})
        )
        instance.report_runless_asset_event(AssetCheckEvaluation(check.asset_key, check.name, passed))

    def prune_after(days, **retention):
        return sum(prune(rig.ledger, instance, loaded.location, Retention(**retention), utc_now() + days))

    def materializations(key):
        return len(instance.fetch_materializations(key, limit=10).records)

    assert prune_after(timedelta(days=27)) == 0
    prune_after(timedelta(days=31))

    [result] = instance.event_log_storage.get_asset_check_execution_history(check, limit=10)
    assert {run.run_id for run in instance.get_runs()} == {latest, theirs}
    assert [*map(materializations, [asset_key(INGEST), AssetKey("model"), AssetKey("their_model")])] == [
        1,
        1,
        2,
    ]
    assert result.status.value == "FAILED"
    assert len(rig.slots()) == 3

    prune_after(timedelta(days=31), ledger=timedelta(days=30))
    assert len(rig.slots()) == 1


def test_health_hears_of_our_failed_jobs_until_they_pass(rig, stock_instance):
    failed_jobs = FailedJobs(rig.ledger)

    def failing_after(*jobs):
        for each in jobs:
            each.execute_in_process(instance=stock_instance, raise_on_error=False)
        failed_jobs.record(stock_instance)
        with rig.ledger.read() as db:
            return list(system_state.failed_jobs(db))

    ours = {OURS: "true"}
    assert failing_after(a_job("export", fails=True, tags=ours), a_job("theirs", fails=True)) == ["export"]
    assert failing_after(a_job("export", tags=ours)) == []
