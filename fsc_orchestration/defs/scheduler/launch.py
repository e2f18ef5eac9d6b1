"""What a workflow's job does when a person launches it: dispatch for real, and end as GitHub's run ends."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dagster import (
    DagsterExecutionInterruptedError,
    DagsterRun,
    DagsterRunStatus,
    Failure,
    Field,
    OpExecutionContext,
    Output,
    Permissive,
)

from fsc_orchestration.dbt.results.diagnosis import awaits_diagnosis
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import asset_key
from fsc_orchestration.defs.internals.assets import assets_in_run
from fsc_orchestration.defs.internals.authors import launched_by, terminated_by
from fsc_orchestration.defs.internals.runs import Ender, RunWriter, add_tags, has_worker, set_ender
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.dispatch.planner import record_manual, usual_row
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots, stored_schedules
from fsc_orchestration.ledger.database import LedgerError, time_out_silent_connections
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.pauses import is_from_dagster
from fsc_orchestration.ledger.wording import what_is_sent
from fsc_orchestration.runs.manual import ask_to_cancel, find_workflow, prepare_run, run_and_wait
from fsc_orchestration.schedules.model import Schedule, quoted
from fsc_orchestration.times import utc_now

_KILLED_WITHIN_SECONDS = 10

# With defaults, so that the Launchpad shows them, and a launch needs neither.
LAUNCHPAD_FIELDS = {
    "inputs": Field(Permissive(), default_value={}, description="The workflow's inputs, over its row's."),
    "ref": Field(str, default_value="", description="The branch or tag to run, if not the usual one."),
}


def launch(context: OpExecutionContext, schedule: Schedule) -> Iterator[Output[None]]:
    time_out_silent_connections()
    _show_stack_traces(context, show=True)
    is_alone = len(assets_in_run(context)) <= 1
    if not (schedule.enabled or is_alone):
        context.log.warning(f"Left out, because enabled is false: {schedule.key}. Launch it alone to run it.")
        return
    _stop_if_terminated(context)
    with _as_failure(context):
        slot = _record_slot(context, schedule)
    context.log.info(f"Starting {slot.key} with {what_is_sent(slot) or 'no inputs'}.")
    slot = _follow(context, slot)
    set_ender(context.instance, context.run_id, Ender.NOBODY)
    if slot.state is State.SUCCEEDED:
        yield Output(None, metadata=display.metadata(slot))
        return
    run = _own_run(context)
    writer = RunWriter(context.instance, run, context.op.name)
    is_terminated = run.status in display.TERMINATED
    _show_stack_traces(context, show=False)
    if display.ending(slot) is DagsterRunStatus.CANCELED and (is_alone or is_terminated):
        writer.begin_cancelling()
        raise DagsterExecutionInterruptedError(slot.reason)
    if is_terminated:  # Or Dagster would call the failure a cancel.
        writer.resume("The run ended before it could be cancelled.")
    raise Failure(display.failure(slot), display.metadata(slot), allow_retries=False)


def launch_without_row(context: OpExecutionContext) -> Iterator[Output[None]]:
    with resources.ledger().read() as db:
        entries = stored_schedules.entries(db)
    with _as_failure(context):
        schedule = find_workflow(
            context.op_config["workflow"], entries, resources.config(), resources.github()
        )
    yield from launch(context, schedule)


@contextmanager
def _as_failure(context: OpExecutionContext) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _show_stack_traces(context, show=False)
        raise Failure(f"Nothing was dispatched. {error}", allow_retries=False) from None


def _record_slot(context: OpExecutionContext, schedule: Schedule) -> Slot:
    ledger, selected, asked = resources.ledger(), assets_in_run(context), context.op_config
    with ledger.read() as db:
        row = usual_row(db, schedule, utc_now())
    inputs = {name: _as_text(name, value) for name, value in asked["inputs"].items()}
    prepared = prepare_run(
        resources.config(), resources.github(), schedule, row, inputs=inputs, ref=asked["ref"].strip() or None
    )
    if prepared.unchecked:
        context.log.warning(f"{schedule.key} was not checked against its workflow file. {prepared.unchecked}")
    with ledger.write() as db:
        # An `after` row that this Dagster run also holds would otherwise run twice.
        holds_downstream = any(
            asset_key(entry.key) in selected and schedule.key in entry.schedule.upstream
            for entry in stored_schedules.with_after_rows(db)
        )
        return record_manual(
            db,
            prepared.schedule,
            by=launched_by(context.run),
            now=utc_now(),
            row=prepared.row,
            launched_by=context.run_id,
            starts_downstream=not holds_downstream,
        )


def _as_text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    # YAML reads 1.10 as 1.1, so a number with a point may no longer be what was typed.
    if not isinstance(value, str | int):
        raise UserError(f"The input {quoted(name)} is not text or a whole number. Put its value in quotes.")
    return str(value)


def _follow(context: OpExecutionContext, slot: Slot) -> Slot:
    """Follow a slot until it closes. Terminating the Dagster run only asks GitHub to cancel."""
    ledger, github, settings = resources.ledger(), resources.github(), resources.config().github
    add_tags(context.instance, context.run_id, display.run_tags(slot))
    set_ender(context.instance, context.run_id, Ender.WORKER)
    reported = 0

    def has_news(seen: Slot) -> bool:
        return not seen.is_open or (seen.state is State.RETRYING and seen.attempt > reported)

    while True:
        try:
            for seen in run_and_wait(ledger, github, settings, [slot.id], until=has_news):
                slot = seen
                context.log.info(display.summary(slot))
                add_tags(context.instance, context.run_id, display.run_tags(slot))
            slot = _with_diagnosis(slot)
            if not slot.is_open:
                return slot
            context.log.error(display.failure(slot))
            reported = slot.attempt
        except DagsterExecutionInterruptedError:
            if (run := _own_run(context)).status not in display.TERMINATED:
                _hand_over(context)
                raise
            ask_to_cancel(ledger, [slot.id], by=terminated_by(run))


def _with_diagnosis(slot: Slot) -> Slot:
    """Wait for the scheduler to read a failed attempt's log."""
    deadline = time.monotonic() + display.DIAGNOSED_WITHIN.total_seconds()
    while awaits_diagnosis(slot) and time.monotonic() < deadline:
        time.sleep(0.5)
        with suppress(LedgerError), resources.ledger().read() as db:
            [current] = slots.by_ids(db, [slot.id])
            if current.attempt != slot.attempt:
                break
            slot = current
    return slot


def _hand_over(context: OpExecutionContext) -> None:
    """Dagster is shutting down. That must leave GitHub's run alone, and the mirror will end this one."""
    set_ender(context.instance, context.run_id, Ender.MIRROR)
    context.log.info("Dagster is stopping. The run goes on on GitHub, and its end will be shown here.")
    # Killed, we write no failure. Should we live to write one, the mirror takes it back.
    with suppress(DagsterExecutionInterruptedError):
        time.sleep(_KILLED_WITHIN_SECONDS)
    set_ender(context.instance, context.run_id, Ender.MIRROR)


def _stop_if_terminated(context: OpExecutionContext) -> None:
    """Start no further workflow after a Terminate, even one that GitHub refused."""
    run = _own_run(context)
    with resources.ledger().read() as db:
        previous = display.slots_named_by(db, run)
    was_asked = any(
        is_from_dagster(s.cancelled_by) and s.request.launched_by == context.run_id for s in previous
    )
    if was_asked or run.status in display.TERMINATED:
        RunWriter(context.instance, run, context.op.name).begin_cancelling()
        raise DagsterExecutionInterruptedError("The run was terminated before this workflow's turn.")


def _own_run(context: OpExecutionContext) -> DagsterRun:
    run = context.instance.get_run_by_id(context.run_id)
    assert run
    return run


def _show_stack_traces(context: OpExecutionContext, *, show: bool) -> None:
    """Dagster puts our stack under every error, though what failed is GitHub's run."""
    if has_worker(context.run):
        sys.tracebacklimit = 1000 if show else 0
