"""The rig with a health watch on it, and with the beats and diagnoses that the Dagster sensors write."""

from dataclasses import replace

from fsc_orchestration.alerts.monitor import Monitor
from fsc_orchestration.dispatch.clock_check import ClockError
from fsc_orchestration.health.report import report
from fsc_orchestration.ledger import incidents, slots, system_state, transitions
from fsc_orchestration.ledger.model import Diagnosis, State
from fsc_orchestration.ledger.system_state import Heartbeat
from fsc_orchestration.schedules.model import Key
from tests.simulation.parts import InlineExecutor
from tests.simulation.rig import REPO, Rig


class WatchedRig(Rig):
    """`stopped` holds the sensors that are switched off. With `diagnosis` None, none is ever written."""

    def __init__(self, folder, **settings):
        self.stopped, self.diagnosis, self.verdicts = set(), Diagnosis(), {}
        super().__init__(folder, **settings)

    def restart(self):
        super().restart()
        self.monitor, self._diagnosed = self.new_monitor(), 0

    def new_monitor(self):
        return Monitor(self.ledger, self.config, self.wall_clock, pool=InlineExecutor())

    def configure(self, *, env=None, **changes):
        self.config = replace(self.config, env={**self.config.env, **(env or {})}, **changes)
        self.restart()

    def tick(self):
        error = None
        try:
            while "dispatch" not in self.stopped and self.scheduler.dispatcher.step():
                pass
        except ClockError as wrong:
            error = str(wrong)
        if "follow" not in self.stopped:
            self.scheduler.poller.run()
        self.watch_health(error)
        for action in self.after_tick:
            action()

    def watch_health(self, dispatch_error=None):
        with self.ledger.write() as db:
            for sensor in {"dispatch", "follow", "health", "reload"} - self.stopped:
                error = dispatch_error if sensor == "dispatch" else None
                worked_at = system_state.heartbeats(db)[sensor].worked_at if error else self.wall_clock()
                system_state.save_heartbeat(db, sensor, Heartbeat(worked_at, error))
            for slot in slots.changed_since(db, self._diagnosed, 10_000) if self.diagnosis else ():
                self._diagnosed = slot.revision
                if slot.state is State.FAILED and slot.diagnosis is None:
                    transitions.add_diagnosis(db, slot, self.diagnosis, self.wall_clock())
        self.verdicts = self.monitor.run()

    def set(self, save, *values):
        with self.ledger.write() as db:
            save(db, *values)

    def report(self):
        with self.ledger.read() as db:
            return report(db, self.wall_clock())

    def condition(self, workflow, repo=REPO):
        """Give the watch's verdict, having checked that a fresh reading of the ledger agrees."""
        key = Key(repo, workflow)
        fresh = next(verdict for verdict in self.report().schedules if verdict.key == key)
        assert (fresh.condition, fresh.detail) == (self.verdicts[key].condition, self.verdicts[key].detail)
        return fresh.condition

    def open_incidents(self):
        with self.ledger.read() as db:
            return incidents.still_open(db)
