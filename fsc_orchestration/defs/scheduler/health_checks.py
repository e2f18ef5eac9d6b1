"""Health in Dagster: an asset check on each workflow and each CSV, and our failed jobs as incidents."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from dagster import (
    AssetCheckEvaluation,
    AssetCheckKey,
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetsDefinition,
    AssetSpec,
    DagsterInstance,
    DagsterRun,
    DagsterRunStatus,
    In,
    Nothing,
    OpExecutionContext,
    Out,
    RunsFilter,
    op,
)

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import csv_check, csv_key, group_name, health_check
from fsc_orchestration.defs.internals.assets import checks_of
from fsc_orchestration.defs.internals.runs import failed_step
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.health.report import ScheduleHealth, report
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.schedules.model import Key, Problem
from fsc_orchestration.times import utc_now

_MOST_AT_ONCE = 200
_MOST_PROBLEMS_SHOWN = 100
_ENDED = [DagsterRunStatus.SUCCESS, DagsterRunStatus.FAILURE]
# Runs are written by other machines, whose clocks differ.
_OVERLAP = timedelta(seconds=30)


class _Result(NamedTuple):
    passed: bool
    description: str


def csv_asset(repo: str, problems: Sequence[Problem]) -> AssetSpec:
    return AssetSpec(csv_key(repo), description=_list(problems), group_name=group_name(repo), kinds={"csv"})


def repo_checks(repo: str, workflows: Sequence[Key]) -> AssetsDefinition:
    """The checks of a repo's CSV and workflows. `fsc_health` keeps their results current."""
    keys = [csv_check(repo), *map(health_check, workflows)]
    specs = {f"check_{n}": AssetCheckSpec(key.name, asset=key.asset_key) for n, key in enumerate(keys)}
    assets = {f"asset_{n}": key.asset_key for n, key in enumerate(keys)}

    @op(
        name=f"health_{hashlib.sha256(repo.encode()).hexdigest()[:8]}",
        ins=dict.fromkeys(assets, In(Nothing)),
        out=dict.fromkeys(specs, Out(Nothing, is_required=False)),
    )
    def evaluate(context: OpExecutionContext) -> Iterator[AssetCheckResult]:
        with resources.ledger().read() as db:
            results = _results(report(db, utc_now()).schedules, system_state.csv_problems(db))
        for key in context.selected_asset_check_keys & results.keys():
            yield AssetCheckResult(asset_key=key.asset_key, check_name=key.name, **results[key]._asdict())

    return checks_of(evaluate, specs, assets)


class CheckPublisher:
    """Records a check's result whenever it changes."""

    def __init__(self) -> None:
        self._published: dict[AssetCheckKey, _Result] = {}
        self._seen: object = None

    def publish(self, instance: DagsterInstance, verdicts: Mapping[Key, ScheduleHealth]) -> None:
        with resources.ledger().read() as db:
            problems = system_state.csv_problems(db)
        if self._seen == (verdicts, problems):
            return
        results = _results(list(verdicts.values()), problems)
        changed = [(key, result) for key, result in results.items() if self._published.get(key) != result]
        for key, result in islice(sorted(changed, key=lambda pair: pair[1].passed), _MOST_AT_ONCE):
            wait_for_dispatches()
            instance.report_runless_asset_event(
                AssetCheckEvaluation(
                    key.asset_key, key.name, severity=AssetCheckSeverity.ERROR, **result._asdict()
                )
            )
            self._published[key] = result
        self._seen = (dict(verdicts), problems) if len(changed) <= _MOST_AT_ONCE else None


def _results(
    verdicts: Sequence[ScheduleHealth], problems: Mapping[str, Sequence[Problem]]
) -> dict[AssetCheckKey, _Result]:
    results = {health_check(verdict.key): _judge(verdict) for verdict in verdicts}
    for repo, found in problems.items():
        results[csv_check(repo)] = _Result(all(each.severity != "error" for each in found), _list(found))
    return results


def _judge(verdict: ScheduleHealth) -> _Result:
    if verdict.healthy:
        return _Result(True, "Healthy." if verdict.is_on else "Switched off.")
    return _Result(False, "Unhealthy:" + display.literal(f"{verdict.condition}. {verdict.detail}"))


def _list(problems: Sequence[Problem]) -> str:
    if not problems:
        return "Every row is valid."
    return "To mend:" + display.literal("\n".join(map(str, problems[:_MOST_PROBLEMS_SHOWN])))


class FailedJobs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._since = utc_now() - timedelta(days=1)

    def record(self, instance: DagsterInstance) -> None:
        now = utc_now()
        ended = RunsFilter(statuses=_ENDED, tags={OURS: "true"}, updated_after=self._since - _OVERLAP)
        records = instance.get_run_records(ended, order_by="update_timestamp", ascending=True)
        runs = (record.dagster_run for record in records)
        latest = {run.job_name: run for run in runs if "fsc/slot" not in run.tags}
        if latest:
            errors = {name: _error(instance, run) for name, run in latest.items() if run.is_failure}
            with self._ledger.write() as db:
                others = {
                    name: why for name, why in system_state.failed_jobs(db).items() if name not in latest
                }
                system_state.save_failed_jobs(db, others | errors)
        self._since = now


def _error(instance: DagsterInstance, run: DagsterRun) -> str:
    """Names the step but not its error, whose text could hold a connection's secrets."""
    step = failed_step(instance, run.run_id)
    return f"Dagster run {run.run_id} failed{f' in step {step}' if step else ''}."
