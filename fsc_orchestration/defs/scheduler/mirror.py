"""Showing every GitHub run as a run of its workflow's job, with no worker process."""

import time
import uuid
from datetime import timedelta

from dagster import AssetMaterialization, DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter

from fsc_orchestration.defs.asset_keys import asset_key, step_name
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.runs import (
    RunWriter,
    create_run,
    has_room_for_mirror,
    has_worker,
    link_run_to_tick,
)
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.defs.scheduler.workflows import TERMINATED
from fsc_orchestration.ledger import slots, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Cause, Slot, State
from fsc_orchestration.ledger.pauses import UI
from fsc_orchestration.runs.manual import ask_to_cancel
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import parse_instant, utc_now

CURSOR = "mirror"
_BATCH = 100
_BUDGET_SECONDS = 4
_WORKER_ENDS_WITHIN = timedelta(minutes=2)
_LIVE = (State.QUEUED, State.RUNNING)
_RED = (State.FAILED, State.RETRYING, State.REFUSED)
_OPEN_RUNS = RunsFilter(statuses=[DagsterRunStatus.STARTED], tags={OURS: display.JOB_TAGS[OURS]})


def mirror_id(slot: Slot, attempt: int) -> str:
    """Return the Dagster run's id, which is the same for every scheduler, so no run is mirrored twice."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{slot.label} {slot.due_at.timestamp()} {attempt}"))


class Mirror:
    def __init__(self, ledger: Ledger, instance: DagsterInstance, location: Location) -> None:
        self._ledger, self._instance, self._location = ledger, instance, location

    def catch_up(self) -> int:
        """Show what changed in the ledger, for a few seconds at most, and return how many slots that was."""
        deadline, shown = time.monotonic() + _BUDGET_SECONDS, 0
        with self._ledger.turn("mirror") as is_ours:
            while is_ours and time.monotonic() < deadline:
                with self._ledger.read() as db:
                    changed = slots.changed_since(db, system_state.cursor(db, CURSOR), _BATCH)
                if not changed:
                    break
                for slot in changed:
                    wait_for_dispatches()
                    self._show(slot)
                with self._ledger.write() as db:
                    system_state.save_cursor(db, CURSOR, changed[-1].revision)
                shown += len(changed)
        return shown

    def cancel_terminated_runs(self) -> None:
        """Cancel the runs that people terminated in the UI."""
        with self._ledger.read() as db:
            live = {
                mirror_id(s, s.attempt): s for s in slots.in_states(db, _LIVE) if not s.is_cancel_requested
            }
        if live and (terminated := self._runs(RunsFilter(run_ids=[*live], statuses=TERMINATED))):
            ask_to_cancel(self._ledger, [live[run.run_id].id for run in terminated], by=UI)

    def end_orphaned_runs(self) -> None:
        """End the runs that people launched, and whose worker was killed."""
        for run in self._runs(_OPEN_RUNS):
            if has_worker(run) and display.DUE_TAG in run.tags:
                repo, _, workflow = run.tags[display.WORKFLOW_TAG].rpartition("/")
                with self._ledger.read() as db:
                    found = slots.at(db, Key(repo, workflow), parse_instant(run.tags[display.DUE_TAG]))
                for slot in found:
                    is_over = not slot.is_open and slot.request.launched_by == run.run_id
                    if is_over and utc_now() - (slot.ended_at or slot.due_at) > _WORKER_ENDS_WITHIN:
                        self._end(run, slot)

    def _show(self, slot: Slot) -> None:
        if not (
            slot.run_id or slot.state in (*_LIVE, *_RED, State.SUCCEEDED)
        ) or self._is_shown_by_its_worker(slot):
            return
        for attempt in range(1, slot.attempt):
            earlier = self._instance.get_run_by_id(mirror_id(slot, attempt))
            if earlier and not earlier.is_finished:
                self._writer(earlier, slot).cancel(slot.active_since, "A later attempt took over.")
        run = self._instance.get_run_by_id(mirror_id(slot, slot.attempt)) or self._create(slot)
        if run is None or run.is_finished:
            return
        if run.status is DagsterRunStatus.NOT_STARTED:
            began = slot.active_since if slot.attempt > 1 else slot.sent_at or slot.due_at
            self._writer(run, slot).start(began, display.summary(slot), display.metadata(slot))
        # At every change, because the tick may not have ended at the first.
        if slot.cause is Cause.SCHEDULE:
            link_run_to_tick(self._instance, self._location, run, slot.due_at)
        if slot.state not in _LIVE:
            self._end(run, slot)

    def _is_shown_by_its_worker(self, slot: Slot) -> bool:
        """Whether the Dagster run that a person launched shows this attempt itself."""
        launched_by = slot.request.launched_by
        record = self._instance.get_run_record_by_id(launched_by) if launched_by else None
        if record is None:
            return False
        if record.end_time is None or (slot.is_cancel_requested and slot.attempt == 1):
            return True
        return not slot.is_open and (slot.ended_at or slot.due_at).timestamp() <= record.end_time

    def _create(self, slot: Slot) -> DagsterRun | None:
        with self._ledger.read() as db:
            entry = stored_schedules.entry(db, slot.key)
        # A run that finds no room is shown whole when it ends.
        if entry is None or (slot.state in _LIVE and not has_room_for_mirror(self._instance, _OPEN_RUNS)):
            return None
        tags = display.run_tags(slot)
        if slot.cause is Cause.SCHEDULE:
            tags["dagster/schedule_name"] = entry.name
        elif slot.cause is Cause.AFTER:
            tags["dagster/sensor_name"] = "fsc_dispatch"  # Or the UI would say that a person launched it.
        return create_run(self._instance, self._location, entry.name, mirror_id(slot, slot.attempt), tags)

    def _runs(self, which: RunsFilter) -> list[DagsterRun]:
        return [record.dagster_run for record in self._instance.get_run_records(which)]

    def _end(self, run: DagsterRun, slot: Slot) -> None:
        began = slot.sent_at or slot.due_at
        # GitHub's clock is not ours, and counts whole seconds.
        at, writer = max(slot.ended_at or utc_now(), began), self._writer(run, slot)
        if slot.state is State.SUCCEEDED:
            made = AssetMaterialization(asset_key(slot.key), metadata=display.metadata(slot))
            writer.succeed(at, (slot.duration or at - began).total_seconds(), made)
        elif slot.state in _RED:
            writer.fail(at, display.failure(slot), display.metadata(slot))
        else:
            writer.cancel(at, slot.reason)

    def _writer(self, run: DagsterRun, slot: Slot) -> RunWriter:
        return RunWriter(self._instance, run, step_name(slot.key))
