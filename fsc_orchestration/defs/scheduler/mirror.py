"""Showing every GitHub run as one Dagster run that ends as it does, and every slot as a tick."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from dagster import AssetMaterialization, DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter
from msgspec.structs import asdict, replace
from sqlalchemy import Connection

from fsc_orchestration.dbt.results.diagnosis import awaits_diagnosis
from fsc_orchestration.defs.asset_keys import ANY_JOB, ANY_STEP, asset_key, step_name
from fsc_orchestration.defs.internals.authors import terminated_by
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.runs import (
    END_TAG,
    Ender,
    RunWriter,
    create_run,
    has_room_for_mirror,
    has_worker,
    set_ender,
)
from fsc_orchestration.defs.internals.schedules import Automations
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.ledger import slots, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Cause, Reason, Slot, State
from fsc_orchestration.runs.manual import ask_to_cancel
from fsc_orchestration.times import utc_now

CURSOR = "mirror"
_BATCH = 100
_BUDGET_SECONDS = 4
_LONGEST_GAP_SHOWN_WHOLE = 10
_WORKER_ENDS_WITHIN = display.DIAGNOSED_WITHIN * 2
_LIVE = (State.QUEUED, State.RUNNING)
_OPEN_RUNS = RunsFilter(statuses=[DagsterRunStatus.STARTED], tags=display.OURS_TAG)
_UNENDED = RunsFilter(tags={END_TAG: [Ender.WORKER.value, Ender.MIRROR.value]})


def mirror_id(slot: Slot, attempt: int) -> str:
    """Return the Dagster run's id, which is the same for every scheduler, so no run is mirrored twice."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{slot.label} {slot.due_at.timestamp()} {attempt}"))


def _launched_by(slot: Slot) -> str | None:
    """A run that a person launched stands for its slot's retries too, but not for a re-run on GitHub."""
    return slot.request.launched_by if slot.attempt == 1 + slot.retries_used else None


def _has_run(slot: Slot) -> bool:
    return bool(slot.run_id) or slot.state in (*_LIVE, State.SUCCEEDED, State.FAILED, State.REFUSED)


def _has_tick(slot: Slot) -> bool:
    """A backfill's run joins the tick of the slot that it makes up for."""
    return slot.is_automatic or (slot.is_backfill and _has_run(slot))


class Mirror:
    def __init__(
        self,
        ledger: Ledger,
        instance: DagsterInstance,
        location: Location,
        automations: Automations,
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        self._ledger, self._instance, self._location = ledger, instance, location
        self._automations, self._clock = automations, clock

    def catch_up(self) -> int:
        """Show what changed in the ledger, for a few seconds at most, and return how many slots that was."""
        deadline, shown = time.monotonic() + _BUDGET_SECONDS, 0
        with self._ledger.turn("mirror") as is_ours:
            if is_ours:
                self._follow_terminations()
                self._end_what_is_left()
            while is_ours and time.monotonic() < deadline:
                with self._ledger.read() as db:
                    changed = slots.changed_since(db, system_state.cursor(db, CURSOR), _BATCH)
                if not changed:
                    break
                for group in _with_gaps_joined(changed):
                    wait_for_dispatches()
                    self._show_run(group[-1])
                    self._show_tick(group)
                with self._ledger.write() as db:
                    system_state.save_cursor(db, CURSOR, changed[-1].revision)
                shown += len(changed)
        return shown

    def _follow_terminations(self) -> None:
        """Pass Terminate on to GitHub. Where GitHub refuses, the Dagster run goes on as well."""
        with self._ledger.read() as db:
            ids = {_launched_by(s) or mirror_id(s, s.attempt): s.id for s in slots.in_states(db)}
        for run in self._runs(RunsFilter(run_ids=[*ids], statuses=display.TERMINATED)) if ids else ():
            with self._ledger.read() as db:
                current = slots.by_ids(db, [ids[run.run_id]])
            for slot in (slot for slot in current if slot.is_open):
                if slot.reason_code is Reason.CANCEL_REFUSED:
                    self._writer(run, slot).resume(f"The run goes on. {slot.reason}")
                elif not slot.cancelled_by:
                    ask_to_cancel(self._ledger, [slot.id], by=terminated_by(run))

    def _end_what_is_left(self) -> None:
        """End the runs that have lost their worker, or have waited long enough for a diagnosis."""
        for run in self._runs(_UNENDED):
            with self._ledger.read() as db:
                candidates = display.slots_named_by(db, run)
            own = (s for s in candidates if run.run_id in {s.request.launched_by, mirror_id(s, s.attempt)})
            if (slot := next(own, None)) is None:
                continue
            is_over = not slot.is_open if has_worker(run) else slot.state not in _LIVE
            # A worker says when it has seen the end. Any other failure is Dagster's, and not GitHub's.
            is_abandoned = run.tags[END_TAG] == Ender.MIRROR or run.is_failure
            if is_over and (is_abandoned or self._unchanged_for(slot) > _WORKER_ENDS_WITHIN):
                self._end(run, slot)
            elif run.is_failure:
                set_ender(self._instance, run.run_id, Ender.MIRROR)
                self._writer(run, slot).resume("Only its worker was lost. The run goes on on GitHub.")

    def _show_run(self, slot: Slot) -> None:
        launched_by = _launched_by(slot)
        if not _has_run(slot) or (launched_by and self._instance.get_run_by_id(launched_by)):
            return
        if slot.attempt > 1:
            self._end_earlier_attempts(slot)
        run = self._instance.get_run_by_id(mirror_id(slot, slot.attempt)) or self._create(slot)
        if run is None:
            return
        if run.status is DagsterRunStatus.NOT_STARTED:
            began = slot.active_since if slot.attempt > 1 else slot.sent_at or slot.due_at
            self._writer(run, slot).start(began, display.summary(slot), display.metadata(slot))
        if slot.state in _LIVE:
            if run.is_failure:
                self._writer(run, slot).resume("The run has turned up again.")
        elif run.status is not display.ending(slot):
            self._end(run, slot)

    def _end_earlier_attempts(self, slot: Slot) -> None:
        with self._ledger.read() as db:
            ends = {end.attempt: end for end in slots.earlier_attempts(db, [slot])[slot.id]}
        for attempt in range(1, slot.attempt):
            run = self._instance.get_run_by_id(mirror_id(slot, attempt))
            if run is None or run.is_finished:
                continue
            if (end := ends.get(attempt)) and end.state not in _LIVE:
                then = {name: value for name, value in asdict(end).items() if hasattr(slot, name)}
                self._end(run, replace(slot, **then), may_wait=False)
            else:
                self._writer(run, slot).cancel(slot.active_since, "A later attempt took over.")

    def _show_tick(self, group: Sequence[Slot]) -> None:
        last = group[-1]
        if not _has_tick(last):
            return
        with self._ledger.read() as db:
            entry = stored_schedules.entry(db, last.key)
            sharing = [slot for slot in slots.at(db, last.key, last.due_at) if _has_tick(slot)]
        if entry is None or entry.name not in self._automations.defaults:
            return
        ids = [mirror_id(s, n) for s in sharing if _has_run(s) for n in range(1, s.attempt + 1)]
        reason = display.gap(group) if len(group) > 1 else " ".join(map(display.summary, sharing))
        self._automations.set_tick(
            entry.name, last.due_at, reason, [*filter(self._instance.get_run_by_id, ids)]
        )

    def _create(self, slot: Slot) -> DagsterRun | None:
        with self._ledger.read() as db:
            name = _job_name(db, slot)
        # A run that finds no room is shown whole when it ends.
        if name is None or (slot.state in _LIVE and not has_room_for_mirror(self._instance, _OPEN_RUNS)):
            return None
        if slot.cause is Cause.AFTER and slot.was_adopted and slot.run_url and slot.attempt == 1:
            # A restored ledger gives it a new due time, and so a new id. Dagster may still have the old one.
            for old in self._runs(RunsFilter(job_name=name, tags={display.LINK_TAG: slot.run_url})):
                if not has_worker(old):
                    self._instance.delete_run(old.run_id)
        tags = display.run_tags(slot)
        if slot.is_automatic:  # Or the UI would say that a person launched it.
            is_sensor = self._location.repository.has_sensor_def(name)
            tags["dagster/sensor_name" if is_sensor else "dagster/schedule_name"] = name
        run_id, config = mirror_id(slot, slot.attempt), _run_config(slot, name)
        return create_run(self._instance, self._location, name, run_id, tags, config)

    def _end(self, run: DagsterRun, slot: Slot, *, may_wait: bool = True) -> None:
        if may_wait and awaits_diagnosis(slot) and self._unchanged_for(slot) < display.DIAGNOSED_WITHIN:
            set_ender(self._instance, run.run_id, Ender.MIRROR)
            return
        began = slot.sent_at or slot.due_at
        # GitHub's clock is not ours, and counts whole seconds.
        at, writer = max(slot.ended_at or self._clock(), began), self._writer(run, slot)
        asset = None if run.job_name == ANY_JOB else asset_key(slot.key)
        match display.ending(slot):
            case DagsterRunStatus.SUCCESS:
                made = AssetMaterialization(asset, metadata=display.metadata(slot)) if asset else None
                writer.succeed(at, (slot.duration or at - began).total_seconds(), made)
            case DagsterRunStatus.FAILURE:
                writer.fail(at, display.failure(slot), display.metadata(slot), asset)
            case _:
                writer.cancel(at, slot.reason)

    def _unchanged_for(self, slot: Slot) -> timedelta:
        with self._ledger.read() as db:
            moves = slots.events(db, [slot.id])[slot.id]
        return self._clock() - (moves[-1].at if moves else slot.ended_at or slot.due_at)

    def _runs(self, which: RunsFilter) -> list[DagsterRun]:
        return [each.dagster_run for each in self._instance.get_run_records(which)]

    def _writer(self, run: DagsterRun, slot: Slot) -> RunWriter:
        return RunWriter(self._instance, run, _step(slot, run.job_name))


def _job_name(db: Connection, slot: Slot) -> str | None:
    entry = stored_schedules.entry(db, slot.key)
    return entry.name if entry else ANY_JOB if slot.cause is Cause.MANUAL else None


def _step(slot: Slot, job_name: str) -> str:
    return ANY_STEP if job_name == ANY_JOB else step_name(slot.key)


def _run_config(slot: Slot, job_name: str) -> dict[str, object]:
    """So that re-executing a run which a person asked for sends the same inputs and ref again."""
    if slot.cause is not Cause.MANUAL or slot.is_native:
        return {}
    fields = {"inputs": slot.request.inputs, "ref": slot.request.ref or ""}
    named = {"workflow": str(slot.key)} if job_name == ANY_JOB else {}
    return {"ops": {_step(slot, job_name): {"config": fields | named}}}


def _with_gaps_joined(changed: Sequence[Slot]) -> Iterator[Sequence[Slot]]:
    """Give each slot alone, but a long row of those that were passed over for one reason together."""
    for (_, why), same in groupby(changed, lambda s: (s.key, not (s.is_open or _has_run(s)) and s.reason)):
        group = list(same)
        yield from [group] if why and len(group) > _LONGEST_GAP_SHOWN_WHOLE else ([slot] for slot in group)
