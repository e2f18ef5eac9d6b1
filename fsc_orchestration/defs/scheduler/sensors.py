"""The sensors that dispatch, follow runs and check health. Each hands over to the next through the ledger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from threading import Lock

from dagster import DefaultSensorStatus, SensorEvaluationContext, SkipReason, sensor

from fsc_orchestration.alerts.monitor import Monitor
from fsc_orchestration.dbt.results.diagnosis import Diagnoser
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.schedules import Automations
from fsc_orchestration.defs.internals.storage import lasting_instance
from fsc_orchestration.defs.scheduler.between_ticks import BetweenTicks
from fsc_orchestration.defs.scheduler.dispatch_priority import (
    dispatching,
    shorten_collections,
    wait_for_dispatches,
)
from fsc_orchestration.defs.scheduler.health_checks import CheckPublisher, FailedJobs
from fsc_orchestration.defs.scheduler.mirror import Mirror
from fsc_orchestration.defs.scheduler.pause_sync import PauseSync
from fsc_orchestration.defs.scheduler.retention import Pruner
from fsc_orchestration.defs.scheduler.workflow_files import WorkflowFileChecker
from fsc_orchestration.defs.ticks import note_tick
from fsc_orchestration.dispatch.dispatcher import Dispatcher, PromptDispatcher
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.remote_csv import RemoteReader
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.system_state import Heartbeat
from fsc_orchestration.runs.poll_rate import FASTEST
from fsc_orchestration.runs.poller import STEP, RunPoller
from fsc_orchestration.times import utc_now

_ROUND = timedelta(seconds=6)


class Stages:
    """What the sensors keep from one tick to the next, and what they go on with in between."""

    def __init__(self, context: SensorEvaluationContext) -> None:
        shorten_collections()
        config, ledger, github = resources.config(), resources.ledger(), resources.github()
        instance, location = lasting_instance(context), Location(context)
        automations, repos = Automations(instance, location), [repo.name for repo in config.repos]
        self._automations = automations
        self.dispatcher = Dispatcher(ledger, github, config.github)
        self.remote = RemoteReader(config, github)
        self.monitor = Monitor(ledger, config)
        self.workflow_files = WorkflowFileChecker(ledger, config, github)
        self.pause_sync = PauseSync(ledger, instance, automations, repos)
        self.mirror = Mirror(ledger, instance, location, automations)
        self.checks = CheckPublisher(ledger, instance, repos)
        self.failed_jobs = FailedJobs(ledger)
        self.pruner = Pruner(ledger, config.retention, utc_now())
        self.prompt_dispatcher = PromptDispatcher(ledger, github, config.github)
        self.between_ticks = {
            name: BetweenTicks(name, step)
            for name, step in (
                ("dispatch", self._dispatch),
                ("follow", self._follow),
                ("health", self._alert),
            )
        }
        self._has_failures = False
        self.diagnoser = Diagnoser(ledger, config, github, self._note_failure)
        self.poller = RunPoller(
            ledger, github, config.github, read_switches=self.pause_sync.record_clicks, on_end=self._note_end
        )

    def _follow(self) -> float:
        self.poller.start_polls()
        self.diagnoser.run(wait_seconds=0)
        self.between_ticks["dispatch"].wake()
        return (STEP if self.poller.has_open_slots else FASTEST).total_seconds()

    def _dispatch(self) -> None:
        self.prompt_dispatcher.run(lambda: self._automations.positions().get(fsc_dispatch.name, True))

    def _alert(self) -> float | None:
        if self._has_failures or self.monitor.is_gathering:
            self._has_failures = False
            with _turns["health"]:
                self.monitor.run()
        return STEP.total_seconds() if self.monitor.is_gathering else None

    def _note_end(self) -> None:
        self.between_ticks["dispatch"].wake()
        self.between_ticks["follow"].wake()

    def _note_failure(self) -> None:
        self._has_failures = True
        self.between_ticks["health"].wake()


_started: list[Stages] = []
_first_tick = Lock()
_turns = {name: Lock() for name in ("dispatch", "follow", "health", "reload")}


@contextmanager
def stage(name: str, context: SensorEvaluationContext) -> Iterator[Stages]:
    """Run one tick of a stage, and record for health whether it worked."""
    # A tick goes on after its daemon has died or given up, so the next one may arrive early.
    with _turns[name]:
        try:
            with _first_tick:
                if not _started:
                    _started.append(Stages(context))
            between_ticks = _started[0].between_ticks.get(name)
            with between_ticks.tick() if between_ticks else nullcontext():
                yield _started[0]
        except Exception as error:
            note_tick(name, worked=False)
            why = str(error) if isinstance(error, UserError) else f"{type(error).__name__}. See its ticks."
            with suppress(LedgerError), resources.ledger().write() as db:
                system_state.save_heartbeat(
                    db, name, Heartbeat(system_state.heartbeats(db)[name].worked_at, why)
                )
            raise
        with resources.ledger().write() as db:
            system_state.save_heartbeat(db, name, Heartbeat(utc_now()))
        note_tick(name, worked=True)


# Dagster's loop comes round every 5 s. Asking for exactly that would miss some rounds.
every_round = sensor(minimum_interval_seconds=1, default_status=DefaultSensorStatus.RUNNING)


@every_round
def fsc_dispatch(context: SensorEvaluationContext) -> SkipReason:
    """Waits for each slot's instant and dispatches it. While this is off, nothing runs."""
    with stage("dispatch", context) as stages, dispatching():
        sent = stages.dispatcher.run(stages.pause_sync.record_clicks)
    return SkipReason(f"Slots dispatched: {sent}.")


@every_round
def fsc_follow(context: SensorEvaluationContext) -> SkipReason:
    """Follows runs to their end and shows them here, and keeps the switches in step with `fsc pause`."""
    wait_for_dispatches()
    with stage("follow", context) as stages:
        stages.pause_sync.sync()
        repos = stages.poller.run()
        stages.diagnoser.run()
        if shown := stages.mirror.catch_up():
            stages.checks.renew()
        # The next tick could be more than 5 s after a pause has run out.
        if (expiry := stages.pause_sync.next_expiry()) and expiry - utc_now() < _ROUND:
            time.sleep(max((expiry - utc_now()).total_seconds(), 0))
            stages.pause_sync.sync()
    return SkipReason(f"Repos looked at: {repos}. Slots brought up to date: {shown}.")


@every_round
def fsc_health(context: SensorEvaluationContext) -> SkipReason:
    """Opens and closes incidents, sends their alerts, and keeps the asset checks current."""
    wait_for_dispatches()
    with stage("health", context) as stages:
        verdicts = stages.monitor.run()
        stages.failed_jobs.record(lasting_instance(context))
        stages.checks.publish(verdicts)
    return SkipReason(f"Unhealthy schedules: {sum(not each.healthy for each in verdicts.values())}.")
