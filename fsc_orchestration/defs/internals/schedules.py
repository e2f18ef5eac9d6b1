"""Dagster's schedule switches, read and moved in its storage."""

import time
from collections.abc import Mapping
from datetime import datetime

from dagster import DagsterInstance, DefaultScheduleStatus
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, ScheduleInstigatorData
from dagster._core.storage.schedules.schema import InstigatorsTable
from sqlalchemy import select

from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.storage import schedule_rows
from fsc_orchestration.ledger.stored_schedules import StoredSchedule

# Dagster's own reader would decode every state, which is too slow for the instant before a dispatch.
_SET_BY_SOMEBODY = select(InstigatorsTable.c.selector_id, InstigatorsTable.c.status).where(
    InstigatorsTable.c.status.in_([InstigatorStatus.RUNNING.value, InstigatorStatus.STOPPED.value])
)


class ScheduleSwitches:
    def __init__(self, instance: DagsterInstance, location: Location) -> None:
        self._instance, self.location = instance, location
        schedules = location.repository.schedule_defs
        self._defaults = {s.name: s.default_status is DefaultScheduleStatus.RUNNING for s in schedules}
        self._names = {location.selector_id(name): name for name in self._defaults}

    def positions(self) -> Mapping[str, bool]:
        rows = schedule_rows(self._instance, _SET_BY_SOMEBODY)
        on = InstigatorStatus.RUNNING.value
        return {self._names[selector]: status == on for selector, status in rows if selector in self._names}

    def default(self, name: str) -> bool | None:
        return self._defaults.get(name)

    def moved_after(self, name: str, at: datetime) -> bool:
        state = self._state(name)
        if state is None or not isinstance(data := state.instigator_data, ScheduleInstigatorData):
            return False
        # Stopping a schedule clears both times, until the daemon next looks at it.
        moved_at = data.start_timestamp if state.is_running else data.last_iteration_timestamp
        return moved_at is None or moved_at > at.timestamp()

    def move(self, entry: StoredSchedule, *, on: bool) -> None:
        schedule = self.location.repository.get_schedule_def(entry.name)
        now = time.time()
        data = ScheduleInstigatorData(schedule.cron_schedule, now if on else None, now)
        status = InstigatorStatus.RUNNING if on else InstigatorStatus.STOPPED
        if state := self._state(entry.name):
            self._instance.update_instigator_state(state.with_status(status).with_data(data))
        else:
            origin = self.location.origin.get_instigator_origin(entry.name)
            self._instance.add_instigator_state(
                InstigatorState(origin, InstigatorType.SCHEDULE, status, data)
            )

    def _state(self, name: str) -> InstigatorState | None:
        origin = self.location.origin.get_instigator_origin(name)
        return self._instance.get_instigator_state(origin.get_id(), self.location.selector_id(name))
