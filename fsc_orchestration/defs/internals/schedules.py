"""The switches and ticks of Dagster's schedules and sensors, read and written in its storage."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from dagster import DagsterInstance, DefaultScheduleStatus, DefaultSensorStatus
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    ScheduleInstigatorData,
    SensorInstigatorData,
    TickData,
    TickStatus,
)
from dagster._core.storage.schedules.schema import InstigatorsTable, JobTickTable
from sqlalchemy import delete, select

from fsc_orchestration.defs.internals.authors import switched_by
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.storage import schedule_rows

_ON, _OFF = InstigatorStatus.RUNNING, InstigatorStatus.STOPPED
_states = InstigatorsTable.c
# Dagster's own reader would decode every state, which is too slow for the instant before a dispatch.
_SET_BY_SOMEBODY = select(_states.selector_id, _states.status).where(
    _states.status.in_([_ON.value, _OFF.value])
)
_SAME_INSTANT_SECONDS = 0.001


class Automations:
    """A code location's schedules and sensors, by name. The UI lists both under Automation."""

    def __init__(self, instance: DagsterInstance, location: Location) -> None:
        self._instance, self._location = instance, location
        schedules, sensors = location.repository.schedule_defs, location.repository.sensor_defs
        self.defaults: Mapping[str, bool] = {
            **{each.name: each.default_status is DefaultScheduleStatus.RUNNING for each in schedules},
            **{each.name: each.default_status is DefaultSensorStatus.RUNNING for each in sensors},
        }
        """The position that each switch has until somebody sets it."""
        self._crons = {each.name: each.cron_schedule for each in schedules}
        self._names = {location.selector_id(name): name for name in self.defaults}
        self._origin_ids: dict[str, str] = {}
        self._drop_states_of_the_other_type()

    def positions(self) -> Mapping[str, bool]:
        """Give only the switches that somebody has set. Dagster may have forgotten the rest."""
        rows = schedule_rows(self._instance, _SET_BY_SOMEBODY)
        return {self._names[key]: status == _ON.value for key, status in rows if key in self._names}

    def moved_after(self, name: str, at: datetime) -> bool:
        """False when the position is an old one that a restore, or a slow write, brought back."""
        if (state := self._state(name)) is None:
            return False
        if state.status is _ON:
            return (_started_at(state) or datetime.max.replace(tzinfo=UTC)) > at
        if isinstance(data := state.instigator_data, ScheduleInstigatorData):
            # Stopping a schedule clears this time, until the daemon next looks at it.
            return data.last_iteration_timestamp is None or data.last_iteration_timestamp > at.timestamp()
        # A sensor keeps no such time, and its row's may be cut to the second.
        query = select(_states.update_timestamp).where(_states.selector_id == state.selector_id)
        rows = schedule_rows(self._instance, query)
        return any(row[0].replace(tzinfo=UTC) >= at.replace(microsecond=0) for row in rows)

    def moved_by(self, name: str, *, on: bool, since: datetime) -> str:
        return switched_by(self._instance, self._location.selector_id(name), on=on, since=since)

    def started_at(self, name: str) -> datetime | None:
        """When a switch that is on was last turned on. Starting one that is on already changes nothing."""
        state = self._state(name)
        return _started_at(state) if state and state.status is _ON else None

    def move(self, name: str, *, on: bool, at: datetime) -> None:
        status, started = (_ON, at.timestamp()) if on else (_OFF, None)
        data = (
            ScheduleInstigatorData(self._crons[name], started, at.timestamp())
            if name in self._crons
            else SensorInstigatorData(last_sensor_start_timestamp=started)
        )
        if state := self._state(name):
            self._instance.update_instigator_state(state.with_status(status).with_data(data))
        else:
            origin = self._location.origin.get_instigator_origin(name)
            self._instance.add_instigator_state(InstigatorState(origin, self._type(name), status, data))

    def add_tick(self, name: str, at: datetime, reason: str) -> None:
        self._instance.create_tick(self._tick(name, at, reason, ()))

    def set_tick(self, name: str, at: datetime, reason: str, run_ids: Sequence[str]) -> None:
        """Write the tick of an instant, over Dagster's own if there is one. It has runs or else a reason."""
        data = self._tick(name, at, reason, run_ids)
        before, after = data.timestamp + _SAME_INSTANT_SECONDS, data.timestamp - _SAME_INSTANT_SECONDS
        ticks = self._instance.get_ticks("", self._location.selector_id(name), before=before, after=after)
        if not ticks:
            self._instance.create_tick(data)
            return
        if ticks[0].tick_data != data:
            self._instance.update_tick(ticks[0]._replace(tick_data=data))
        if doubles := [tick.tick_id for tick in ticks[1:]]:  # The daemon made its own as we made ours.
            storage: Any = self._instance.schedule_storage
            with storage.connect() as connection:
                connection.execute(delete(JobTickTable).where(JobTickTable.c.id.in_(doubles)))

    def prune_ticks(self, name: str, before: datetime) -> None:
        self._instance.purge_ticks(
            self._origin_id(name), self._location.selector_id(name), before.timestamp()
        )

    def _tick(self, name: str, at: datetime, reason: str, run_ids: Sequence[str]) -> TickData:
        return TickData(
            self._origin_id(name),
            name,
            self._type(name),
            TickStatus.SUCCESS if run_ids else TickStatus.SKIPPED,
            at.timestamp(),
            run_ids=list(run_ids),
            skip_reason=None if run_ids else reason,
            selector_id=self._location.selector_id(name),
            end_timestamp=at.timestamp(),
        )

    def _drop_states_of_the_other_type(self) -> None:
        """An edit can turn a workflow's schedule into a sensor, or back. The daemon would trip over that."""
        for key, stored in schedule_rows(
            self._instance, select(_states.selector_id, _states.instigator_type)
        ):
            if (name := self._names.get(key)) and stored != self._type(name).value:
                self._instance.delete_instigator_state(self._origin_id(name), key)

    def _type(self, name: str) -> InstigatorType:
        return InstigatorType.SCHEDULE if name in self._crons else InstigatorType.SENSOR

    def _origin_id(self, name: str) -> str:
        if name not in self._origin_ids:
            self._origin_ids[name] = self._location.origin.get_instigator_origin(name).get_id()
        return self._origin_ids[name]

    def _state(self, name: str) -> InstigatorState | None:
        return self._instance.get_instigator_state(self._origin_id(name), self._location.selector_id(name))


def _started_at(state: InstigatorState) -> datetime | None:
    data = state.instigator_data
    if isinstance(data, ScheduleInstigatorData):
        at = data.start_timestamp
    else:
        at = data.last_sensor_start_timestamp if data else None
    return datetime.fromtimestamp(at, UTC) if at else None
