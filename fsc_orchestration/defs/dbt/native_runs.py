"""Running dbt inside Dagster: the job for a native slot, and the sensor that launches and follows it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg
import msgspec
from sqlalchemy import Connection

from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.dbt.results.store import Origin, RunResults, save_results, save_run_end
from fsc_orchestration.dbt.runner.commands import Command, parse_commands
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.dbt.runner.run import DbtFailed, run_commands
from fsc_orchestration.dbt.runner.slots import BEAT_EVERY, Order, launch_key, native_slots, update_slot
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.display import NEXT_BUILD, check_of_test, result_metadata
from fsc_orchestration.defs.internals import runs
from fsc_orchestration.defs.internals.storage import lasting_instance
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.build_times import read_build_times
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.model import Diagnosis, Slot
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.times import format_instant, utc_now

_SLOT_TAG, _WORKFLOW_TAG = "fsc/slot", "fsc/workflow"


class Row(dg.Config):
    repo: str
    commands: str


@dg.op(name="run_commands", out={})
def run_row(context: dg.OpExecutionContext, config: Row) -> Iterator[object]:
    results, upcoming = [], _next_build(context.run)
    with _beating(context.instance, context.run_id):
        try:
            for result in run_dbt(context.run, config.repo, config.commands):
                results.append(result)
                key = dg.AssetKey(result.key) if result.key else None
                if key and is_check_result(result):
                    yield dg.AssetCheckEvaluation(key, result.name, **check_of_test(result))
                elif key and result.status is Status.BUILT:
                    yield dg.AssetMaterialization(key, metadata=result_metadata(result) | upcoming)
        except dg.Failure as failure:
            _save_end(context.run, results, "failure", failure.description)
            raise
        _save_end(context.run, results, "success")


# One job for every row, so that rows cost nothing to load. Retries are the row's, never Dagster's.
@dg.job(tags={resources.OURS: "true", "dagster/max_retries": "0"}, executor_def=dg.in_process_executor)
def dbt_command() -> None:
    """Runs the dbt commands of one slot."""
    run_row()


@dg.sensor(job=dbt_command, minimum_interval_seconds=3, default_status=dg.DefaultSensorStatus.RUNNING)
def fsc_dbt_native_runs(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    """Launches a run for each slot whose row has a dbt command, and follows it to its end."""
    ledger, instance = resources.ledger(), lasting_instance(context)
    with ledger.read() as db:
        open_slots = native_slots(db)
    for slot in open_slots:
        seen = runs.find_native_run(instance, launch_key(slot))
        with ledger.write() as db:
            order = update_slot(db, slot, seen, utc_now())
        if order is Order.LAUNCH:
            yield _request(slot)
        elif seen and order is Order.STOP:
            try:
                runs.stop(instance, seen.run_id)
            except Exception:  # A worker that is gone must not hold up the other slots.
                context.log.exception(f"Run {seen.run_id} could not be stopped.")
        elif seen and order is Order.GIVE_UP:
            runs.end_lost_run(instance, seen.run_id, was_cancelled=slot.is_cancel_requested)


def _request(slot: Slot) -> dg.RunRequest:
    return dg.RunRequest(
        run_key=launch_key(slot),
        run_config=dg.RunConfig({run_row.name: Row(repo=slot.repo, commands=slot.request.dbt or "")}),
        tags={_SLOT_TAG: str(slot.id), _WORKFLOW_TAG: str(slot.key)},
    )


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


def run_dbt(run: dg.DagsterRun, repo_name: str, commands: str | Command) -> Iterator[Result]:
    """Whatever a person can mend ends the step as a Failure that carries its diagnosis."""
    config = resources.config()
    try:
        if (repo := config.repo(repo_name)) is None:
            raise UserError(f"{repo_name} is not in {config.file}.")
        parsed = parse_commands(commands) if isinstance(commands, str) else [commands]
        # Every project is found first, so that a mistake in the last command costs no half a run.
        for project, command in [(Project.of_command(config, repo, each), each) for each in parsed]:
            for result in run_commands(project, [command]):
                _save(run, repo.name, result)
                yield result
    except DbtFailed as failed:
        raise _failure(failed.diagnosis) from None
    except (UserError, Mistake) as error:
        raise _failure(Diagnosis(error=str(error))) from None


def is_check_result(result: Result) -> bool:
    return result.is_test and not result.is_freshness and result.status is not Status.SKIPPED


def _save(run: dg.DagsterRun, repo: str, result: Result) -> None:
    """Save each result as it comes, so that a run that is killed still tells what it built."""
    with _ledger_or_warning(f"The result of {result.label}"), resources.ledger().write() as db:
        save_results(db, _origin(run, repo), [result], utc_now())


def _save_end(run: dg.DagsterRun, results: list[Result], conclusion: str, error: str | None = None) -> None:
    ended = RunResults(results=results, conclusion=conclusion, ended_at=utc_now(), error=error)
    with _ledger_or_warning("The run's end"), resources.ledger().write() as db:
        for slot in _slots_of(db, run):
            save_run_end(db, slot, _origin(run, slot.repo), ended)


def _next_build(run: dg.DagsterRun) -> dict[str, str]:
    with suppress(LedgerError), resources.ledger().read() as db:
        for slot in _slots_of(db, run):
            if due_at := read_build_times(db, utc_now()).next_build(slot.key, slot.work):
                return {NEXT_BUILD: format_instant(due_at)}
    return {}


def _slots_of(db: Connection, run: dg.DagsterRun) -> list[Slot]:
    """One, or none for a run that somebody launched from the job's page."""
    return slots.by_ids(db, [int(run.tags[_SLOT_TAG])] if _SLOT_TAG in run.tags else [])


def _origin(run: dg.DagsterRun, repo: str) -> Origin:
    workflow = run.tags.get(_WORKFLOW_TAG, "").rpartition("/")[2] or None
    return Origin(repo=repo, workflow=workflow, run_url=f"/runs/{run.run_id}", is_native=True)


@contextmanager
def _ledger_or_warning(what: str) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:  # Not worth stopping dbt halfway for.
        dg.get_dagster_logger().warning(f"{what} was not saved: {error}")


def _failure(diagnosis: Diagnosis) -> dg.Failure:
    return dg.Failure(diagnosis.error, {runs.DIAGNOSIS: msgspec.to_builtins(diagnosis)}, allow_retries=False)
