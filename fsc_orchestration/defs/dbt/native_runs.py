"""Running dbt inside Dagster: the job whose worker takes a native slot and builds it."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import cache

import dagster as dg
import msgspec

from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.dbt.results.store import Origin, RunResults, save_results, save_run_end
from fsc_orchestration.dbt.runner.commands import Command, parse_commands
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.dbt.runner.run import DbtFailed, run_command
from fsc_orchestration.dbt.runner.slots import (
    BEAT_EVERY,
    STANDBY_PATIENCE,
    Standby,
    awaited_attempt,
    launch_key,
    run_url,
    take,
)
from fsc_orchestration.dbt.runner.standby import StandbyDbt, can_stand_by
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.display import NEXT_BUILD, check_of_test, result_metadata
from fsc_orchestration.defs.internals import runs
from fsc_orchestration.defs.internals.runs import RUN_KEY_TAG, SLOT_TAG
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.build_times import read_build_times
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.model import Diagnosis, Slot, State
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.schedules.model import Key, Mistake
from fsc_orchestration.times import format_instant, utc_now

WORKFLOW_TAG, DUE_TAG = "fsc/workflow", "fsc/due_at"
STANDBY = "standby"
"""In place of the slot's id, until the run has been given a slot."""

_LOOK_EVERY_SECONDS = 0.02


class Row(dg.Config):
    repo: str
    commands: str


@dg.op(name="run_commands", out={})
def run_row(context: dg.OpExecutionContext, config: Row) -> Iterator[object]:
    slot: Slot | None
    with _beating(context.instance, context.run_id), ExitStack() as stack:
        if standby := standby_of(context.run):
            context.log.info(f"Standing by for the slot at {format_instant(standby.due_at)}.")
            dbt = _start_early(config, stack)
            slot = _await_claim(context, standby, config.commands)
            # fsc.toml may have changed meanwhile.
            resources.settings.cache_clear()
            resources.config.cache_clear()
        else:
            dbt, slot = None, _take_slot(context)
        yield from _build(context.run, config, slot, dbt)


# One job for every row, so that rows cost nothing to load. Retries are the row's, never Dagster's.
@dg.job(tags={resources.OURS: "true", "dagster/max_retries": "0"}, executor_def=dg.in_process_executor)
def dbt_command() -> None:
    """Runs the dbt commands of one slot."""
    run_row()


def standby_of(run: dg.DagsterRun) -> Standby | None:
    if run.tags.get(SLOT_TAG) != STANDBY:
        return None
    repo, _, workflow = run.tags[WORKFLOW_TAG].rpartition("/")
    return Standby(
        run.run_id, Key(repo, workflow), datetime.fromisoformat(run.tags[DUE_TAG]), run.is_finished
    )


def _start_early(row: Row, stack: ExitStack) -> StandbyDbt | None:
    # What is wrong now is for the run to report, if it is still wrong then.
    with suppress(UserError, Mistake, OSError):
        project, command = _projects(row.repo, row.commands)[0]
        if can_stand_by(project):
            return stack.enter_context(closing(StandbyDbt(project, command)))
    return None


def _await_claim(context: dg.OpExecutionContext, standby: Standby, commands: str) -> Slot:
    """Take the slot once the dispatcher has claimed it. If it does not, this run ends as cancelled."""
    while (now := utc_now()) < standby.due_at:
        time.sleep(min((standby.due_at - now).total_seconds(), 1))
    while (now := utc_now()) <= standby.due_at + STANDBY_PATIENCE:
        with suppress(LedgerError):
            with resources.ledger().read() as db:
                recorded = filter(standby.is_for, slots.at(db, standby.key, standby.due_at))
                slot = next((each for each in recorded if each.request.dbt == commands), None)
            if slot and slot.state is not State.WAITING:
                with resources.ledger().write() as db:
                    [slot] = slots.by_ids(db, [slot.id])
                    is_taken = awaited_attempt(slot) == 1 and take(db, slot, standby.run_id, now)
                if is_taken:
                    return slot
                break
        time.sleep(_LOOK_EVERY_SECONDS)
    raise runs.cancellation(context.instance, context.run, "This standby was not needed, and built nothing.")


def _take_slot(context: dg.OpExecutionContext) -> Slot | None:
    """Return None for a run that somebody launched from the job's page."""
    run = context.run
    if SLOT_TAG not in run.tags:
        return None
    with resources.ledger().write() as db:
        slot = next(iter(slots.by_ids(db, [int(run.tags[SLOT_TAG])])), None)
        if run.parent_run_id:  # A person has re-executed it.
            return slot
        if slot and run.tags.get(RUN_KEY_TAG) == launch_key(slot) and take(db, slot, run.run_id, utc_now()):
            return slot
    raise runs.cancellation(context.instance, run, "Its slot was cancelled, or another run has it.")


def _build(run: dg.DagsterRun, row: Row, slot: Slot | None, standby: StandbyDbt | None) -> Iterator[object]:
    # It reads every schedule, which dbt need not wait for.
    results, upcoming = [], cache(lambda: _next_build(slot))
    try:
        for result in run_dbt(run, row.repo, row.commands, standby):
            results.append(result)
            key = dg.AssetKey(result.key) if result.key else None
            if key and is_check_result(result):
                yield dg.AssetCheckEvaluation(key, result.name, **check_of_test(result))
            elif key and result.status is Status.BUILT:
                yield dg.AssetMaterialization(key, metadata=result_metadata(result) | upcoming())
    except dg.Failure as failure:
        _save_end(run, slot, results, "failure", failure.description)
        raise
    _save_end(run, slot, results, "success")


@contextmanager
def _beating(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster cannot tell that a worker was killed with its machine, so the worker shows that it lives."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(BEAT_EVERY.total_seconds()):
            with suppress(Exception):  # The database may be restarting.
                runs.mark_alive(instance, run_id)

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def run_dbt(
    run: dg.DagsterRun, repo_name: str, commands: str | Command, standby: StandbyDbt | None = None
) -> Iterator[Result]:
    """Whatever a person can mend ends the step as a Failure that carries its diagnosis."""
    try:
        for project, command in _projects(repo_name, commands):
            for result in run_command(project, command, standby):
                _save(run, project.repo.name, result)
                yield result
            standby = None
    except DbtFailed as failed:
        raise _failure(failed.diagnosis) from None
    except (UserError, Mistake) as error:
        raise _failure(Diagnosis(error=str(error))) from None


def _projects(repo_name: str, commands: str | Command) -> list[tuple[Project, Command]]:
    """Find every command's project first, so that a mistake in the last one costs no half a run."""
    config = resources.config()
    if (repo := config.repo(repo_name)) is None:
        raise UserError(f"{repo_name} is not in {config.file}.")
    parsed = parse_commands(commands) if isinstance(commands, str) else [commands]
    return [(Project.of_command(config, repo, each), each) for each in parsed]


def is_check_result(result: Result) -> bool:
    return result.is_test and not result.is_freshness and result.status is not Status.SKIPPED


def _save(run: dg.DagsterRun, repo: str, result: Result) -> None:
    """Save each result as it comes, so that a run that is killed still tells what it built."""
    with _ledger_or_warning(f"The result of {result.label}"), resources.ledger().write() as db:
        save_results(db, _origin(run, repo), [result], utc_now())


def _save_end(
    run: dg.DagsterRun, slot: Slot | None, results: list[Result], conclusion: str, error: str | None = None
) -> None:
    if slot:
        ended = RunResults(results=results, conclusion=conclusion, ended_at=utc_now(), error=error)
        with _ledger_or_warning("The run's end"), resources.ledger().write() as db:
            save_run_end(db, slot, _origin(run, slot.repo), ended)


def _next_build(slot: Slot | None) -> dict[str, str]:
    with suppress(LedgerError), resources.ledger().read() as db:
        if due_at := slot and read_build_times(db, utc_now()).next_build(slot.key, slot.work):
            return {NEXT_BUILD: format_instant(due_at)}
    return {}


def _origin(run: dg.DagsterRun, repo: str) -> Origin:
    workflow = run.tags.get(WORKFLOW_TAG, "").rpartition("/")[2] or None
    return Origin(repo=repo, workflow=workflow, run_url=run_url(run.run_id), is_native=True)


@contextmanager
def _ledger_or_warning(what: str) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:  # Not worth stopping dbt halfway for.
        dg.get_dagster_logger().warning(f"{what} was not saved: {error}")


def _failure(diagnosis: Diagnosis) -> dg.Failure:
    return dg.Failure(diagnosis.error, {runs.DIAGNOSIS: msgspec.to_builtins(diagnosis)}, allow_retries=False)
