"""Telling health about our Dagster jobs that no slot answers for, such as the warehouse export."""

from datetime import timedelta

from dagster import DagsterEventType, DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter

from fsc_orchestration.defs.runtime import OURS
from fsc_orchestration.ledger import facts
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.times import utc_now

_ENDED = [DagsterRunStatus.SUCCESS, DagsterRunStatus.FAILURE]
# Runs are written by other machines, whose clocks differ.
_OVERLAP = timedelta(seconds=30)


class FailedJobs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._since = utc_now() - timedelta(days=1)

    def note(self, instance: DagsterInstance) -> None:
        now = utc_now()
        ended = RunsFilter(statuses=_ENDED, tags={OURS: "true"}, updated_after=self._since - _OVERLAP)
        records = instance.get_run_records(ended, order_by="update_timestamp", ascending=True)
        runs = (record.dagster_run for record in records)
        latest = {run.job_name: run for run in runs if "fsc/slot" not in run.tags}
        if latest:
            errors = {name: _error(instance, run) for name, run in latest.items() if run.is_failure}
            with self._ledger.write() as db:
                others = {name: why for name, why in facts.FAILED_JOBS.get(db).items() if name not in latest}
                facts.FAILED_JOBS.set(db, others | errors)
        self._since = now


def _error(instance: DagsterInstance, run: DagsterRun) -> str:
    """Names the step but not its error, whose text could hold a connection's secrets."""
    failures = instance.all_logs(run.run_id, of_type=DagsterEventType.STEP_FAILURE)
    step = f" in step {failures[0].step_key}" if failures else ""
    return f"Dagster run {run.run_id} failed{step}."
