"""What the UI's switches do and show, by Dagster's own calls, at the time of a test's clock."""

import warnings

from dagster._core.remote_representation.external import RemoteRepository
from dagster._core.remote_representation.external_data import RepositorySnap
from dagster._core.remote_representation.handle import RepositoryHandle
from dagster._core.test_utils import freeze_time


class Ui:
    def __init__(self, instance, location, clock):
        self._instance, self._location, self._clock = instance, location, clock
        self._automations = None

    def click(self, *names, on):
        for each in map(self._find, names):
            with freeze_time(self._clock()):
                if on:
                    self._call("start", each, each)
                else:
                    self._call("stop", each, each.get_remote_origin_id(), each.selector_id, each)

    def click_all(self, *, on):
        self.click(*self._all(), on=on)

    def reset(self, name):
        self._call("reset", self._find(name), self._find(name))

    def forget(self, name):
        self._instance.delete_instigator_state(*self._ids(name))

    def back_up(self, name):
        """Give the function that puts this switch's stored state back."""
        state = self._instance.get_instigator_state(*self._ids(name))
        return lambda: self._instance.update_instigator_state(state)

    def is_on(self, name):
        stored = self._instance.get_instigator_state(*self._ids(name))
        return self._find(name).get_current_instigator_state(stored).is_running

    def ticks(self, name):
        """Oldest first."""
        return self._instance.get_ticks(*self._ids(name))[::-1]

    def _call(self, verb, automation, *arguments):
        kind = "schedule" if hasattr(automation, "cron_schedule") else "sensor"
        getattr(self._instance, f"{verb}_{kind}")(*arguments)

    def _ids(self, name):
        return self._find(name).get_remote_origin_id(), self._find(name).selector_id

    def _find(self, name):
        return self._all()[name]

    def _all(self):
        if self._automations is None:
            handle = RepositoryHandle.for_test(location_name="scheduler", repository_name="__repository__")
            with warnings.catch_warnings(action="ignore"):  # Dagster reads what it has itself deprecated.
                snap = RepositorySnap.from_def(self._location.repository)
            remote = RemoteRepository(snap, handle, auto_materialize_use_sensors=False)
            self._automations = {each.name: each for each in (*remote.get_schedules(), *remote.get_sensors())}
        return self._automations
