"""The sensor that keeps the graph alive from the logs of GitHub's runs."""

from collections.abc import Sequence
from functools import partial

import dagster as dg

from fsc_orchestration.dbt.recording import LogRecorder
from fsc_orchestration.dbt.results import Result
from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.dbt.events import asset_event
from fsc_orchestration.defs.scheduler.keys import asset_key
from fsc_orchestration.ledger.records import Slot


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def fsc_dbt_github_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Reads each finished run's log, and records on the assets what dbt built, failed or skipped."""
    recorder = LogRecorder(
        runtime.config(), runtime.ledger(), runtime.github(), partial(record, runtime.instance(context))
    )
    return dg.SkipReason(f"Read the logs of {recorder.run()} runs.")


def record(instance: dg.DagsterInstance, slot: Slot, results: Sequence[Result]) -> None:
    # Written here, and not returned from the tick, so that the cursor never passes an unwritten event.
    about_run = {
        "run": dg.MetadataValue.url(slot.run_url or ""),
        "workflow": dg.MetadataValue.asset(asset_key(slot.key)),
        "run ended": slot.ended_at and dg.MetadataValue.timestamp(slot.ended_at),
    }
    for result in results:
        instance.report_runless_asset_event(asset_event(result, about_run))
