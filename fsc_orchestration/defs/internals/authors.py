"""Who did it in Dagster's UI, which has no users: the webserver leaves the name that the proxy gave.

It is left before the act, so that whoever sees the act finds the name.
"""

import json
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from dagster import DagsterInstance, DagsterRun
from dagster._core.instance.ref import InstanceRef
from dagster._time import get_current_timestamp

from fsc_orchestration.ledger.pauses import UI, author_in_dagster

current_user: ContextVar[str] = ContextVar("current_user", default="")
"""Set for the length of a request."""

_LAUNCHED_BY, _TERMINATED_BY = ".dagster/fsc_launched_by", ".dagster/fsc_terminated_by"
# Dagster shows this one as "Launched by". Anybody can type it into the Launchpad, so it is never read.
_SHOWN_USER = "user"


class Instance(DagsterInstance):
    """The instance of `fsc serve`."""

    config_defaults = staticmethod(InstanceRef.config_defaults)

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    def start_schedule(self, remote_schedule: Any) -> Any:
        self._note_click(remote_schedule.selector_id, on=True)
        return super().start_schedule(remote_schedule)

    def stop_schedule(
        self, schedule_origin_id: str, schedule_selector_id: str, remote_schedule: Any = None
    ) -> Any:
        self._note_click(schedule_selector_id, on=False)
        return super().stop_schedule(schedule_origin_id, schedule_selector_id, remote_schedule)

    def start_sensor(self, remote_sensor: Any) -> Any:
        self._note_click(remote_sensor.selector_id, on=True)
        return super().start_sensor(remote_sensor)

    def stop_sensor(self, instigator_origin_id: str, selector_id: str, remote_sensor: Any) -> Any:
        self._note_click(selector_id, on=False)
        return super().stop_sensor(instigator_origin_id, selector_id, remote_sensor)

    def submit_run(self, run_id: str, workspace: Any) -> DagsterRun:
        user, run = current_user.get(), self.get_run_by_id(run_id)
        # A re-execution comes with the names on the run that it copies.
        if run and (user or run.tags.keys() & {_LAUNCHED_BY, _TERMINATED_BY}):
            shown = {_SHOWN_USER: user} if user or run.tags.get(_LAUNCHED_BY) else {}
            self.add_run_tags(run_id, {_LAUNCHED_BY: user, _TERMINATED_BY: "", **shown})
        return super().submit_run(run_id, workspace)

    def _note_click(self, selector_id: str, *, on: bool) -> None:
        click = json.dumps([current_user.get(), get_current_timestamp()])
        self.daemon_cursor_storage.set_cursor_values({_click_key(selector_id, on): click})


def note_termination(instance: DagsterInstance, run: DagsterRun) -> None:
    if (user := current_user.get()) or run.tags.get(_TERMINATED_BY):
        instance.add_run_tags(run.run_id, {_TERMINATED_BY: user})
    if user:
        instance.report_engine_event(f"{user} asked to terminate this run.", run)


def launched_by(run: DagsterRun) -> str:
    return author_in_dagster(run.tags.get(_LAUNCHED_BY))


def terminated_by(run: DagsterRun) -> str:
    return author_in_dagster(run.tags.get(_TERMINATED_BY))


def switched_by(instance: DagsterInstance, selector_id: str, *, on: bool, since: datetime) -> str:
    key = _click_key(selector_id, on)
    if click := instance.daemon_cursor_storage.get_cursor_values({key}).get(key):
        user, at = json.loads(click)
        if at >= since.timestamp():
            return author_in_dagster(user)
    return UI


def _click_key(selector_id: str, on: bool) -> str:
    return f"fsc/switched_{'on' if on else 'off'}/{selector_id}"
