"""Health in Dagster: an asset check on each workflow and each CSV, and our failed jobs as incidents."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from threading import Lock

from dagster import (
    AssetCheckKey,
    AssetCheckResult,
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
from sqlalchemy import Connection

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import csv_check, csv_key, group_name, health_check
from fsc_orchestration.defs.internals.assets import checks_of
from fsc_orchestration.defs.internals.checks import CheckResult, OutdatedChecks, current_results, report_check
from fsc_orchestration.defs.internals.runs import failed_step
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.health.model import Condition
from fsc_orchestration.health.recent_slots import is_result
from fsc_orchestration.health.report import ScheduleHealth, report
from fsc_orchestration.ledger import slots, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.schedules.model import Key, Problem
from fsc_orchestration.times import format_instant, utc_now

_MOST_AT_ONCE = 200
_MOST_PROBLEMS_SHOWN = 100
_ENDED = [DagsterRunStatus.SUCCESS, DagsterRunStatus.FAILURE]
# Runs are written by other machines, whose clocks differ.
_OVERLAP = timedelta(seconds=30)
_RESULTS = (State.SUCCEEDED, State.FAILED, State.REFUSED, State.LOST)


def csv_asset(repo: str, problems: Sequence[Problem]) -> AssetSpec:
    # Only the check can say that all is well: this is loaded before the rows have been compared.
    description = _list(problems) if problems else "The repo's schedules. Its check shows any bad row."
    return AssetSpec(csv_key(repo), description=description, group_name=group_name(repo), kinds={"csv"})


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
            verdicts = (each for each in report(db, utc_now()).schedules if each.key.repo == repo)
            results = {health_check(each.key): _judge(each, _last_result(db, each)) for each in verdicts}
            results |= _csv_results(db, [repo])
        for key in context.selected_asset_check_keys & results.keys():
            yield AssetCheckResult(asset_key=key.asset_key, check_name=key.name, **results[key]._asdict())

    return checks_of(evaluate, specs, assets)


class CheckPublisher:
    """Records a check's result whenever it changes, and again after each of its asset's successes."""

    def __init__(self, ledger: Ledger, instance: DagsterInstance, repos: Iterable[str]) -> None:
        self._ledger, self._instance, self._repos = ledger, instance, list(repos)
        self._outdated, self._lock = OutdatedChecks(instance), Lock()
        self._verdicts: Mapping[Key, ScheduleHealth] = {}
        self._last_results: dict[Key, Slot | None] = {}
        self._wanted: dict[AssetCheckKey, CheckResult] = {}
        self._published: dict[AssetCheckKey, CheckResult] | None = None

    def publish(self, verdicts: Mapping[Key, ScheduleHealth]) -> None:
        with self._lock:
            with self._ledger.read() as db:
                for key, verdict in verdicts.items() if verdicts is not self._verdicts else ():
                    if verdict is not self._verdicts.get(key):
                        last = _last_result(db, verdict, self._last_results)
                        self._wanted[health_check(key)] = _judge(verdict, last)
                self._wanted |= _csv_results(db, self._repos)
            self._verdicts = verdicts
            self._report(self._unpublished())

    def renew(self) -> None:
        """Repeat the passes that a success has just outdated, which cannot have made them untrue."""
        with self._lock:
            self._report([(key, result) for key, result in self._unpublished() if result.passed])

    def _unpublished(self) -> list[tuple[AssetCheckKey, CheckResult]]:
        if not self._wanted:
            return []
        outdated = self._outdated.since_last_call()
        published = (
            current_results(self._instance, self._wanted) if self._published is None else self._published
        )
        if outdated:
            published = {key: result for key, result in published.items() if key.asset_key not in outdated}
        self._published = published
        return (
            []
            if published == self._wanted
            else [p for p in self._wanted.items() if published.get(p[0]) != p[1]]
        )

    def _report(self, results: Sequence[tuple[AssetCheckKey, CheckResult]]) -> None:
        for key, result in islice(sorted(results, key=lambda pair: pair[1].passed), _MOST_AT_ONCE):
            wait_for_dispatches()
            report_check(self._instance, key, result)
            assert self._published is not None
            self._published[key] = result


def _last_result(
    db: Connection, verdict: ScheduleHealth, known: dict[Key, Slot | None] | None = None
) -> Slot | None:
    """`known` spares a search through every slot of a long pause."""
    key, known = verdict.key, {} if known is None else known
    if recent := next(filter(is_result, verdict.recent), None):
        known[key] = recent
    elif key not in known:
        known[key] = next(iter(slots.newest_in(db, key, _RESULTS)), None)
    return known[key]


def _judge(verdict: ScheduleHealth, last: Slot | None) -> CheckResult:
    if not verdict.healthy:
        return CheckResult(False, "Unhealthy:" + display.literal(f"{verdict.condition}. {verdict.detail}"))
    if verdict.condition is Condition.OK:
        return CheckResult(True, "Healthy.")
    # A pause silences the alerts, but only a success mends the workflow.
    if last and last.state is not State.SUCCEEDED:
        lead = f"Its last run, due at {format_instant(last.due_at)}, did not succeed:"
        return CheckResult(
            False, lead + display.literal(f"{display.failure(last)}\n\n{verdict.detail}".strip())
        )
    if not verdict.is_on:
        return CheckResult(True, "Switched off:" + display.literal(verdict.detail))
    return CheckResult(
        True, "Its last run succeeded." if last else "It has no result yet. Backfills do not count."
    )


def _csv_results(db: Connection, repos: Iterable[str]) -> dict[AssetCheckKey, CheckResult]:
    problems, results = system_state.row_problems(db), {}
    has_compared = system_state.heartbeats(db)["reload"].worked_at is not None
    for repo in repos:
        found = problems.get(repo, ())
        if (has_errors := any(each.severity == "error" for each in found)) or has_compared:
            description = _list(found) if found else "No bad row was found. `fsc check` looks further."
            results[csv_check(repo)] = CheckResult(not has_errors, description)
    return results


def _list(problems: Sequence[Problem]) -> str:
    shown = (str(problem).removesuffix(problem.fix) + f"\n{problem.fix}" for problem in problems)
    return "To mend:" + display.literal("\n\n".join(islice(shown, _MOST_PROBLEMS_SHOWN)))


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
