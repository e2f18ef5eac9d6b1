"""What the sensors keep from one tick to the next."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Lock

from dagster import SensorEvaluationContext

from fsc_orchestration.dbt.diagnosing import Diagnoser
from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.scheduler.checks import CheckPublisher
from fsc_orchestration.defs.scheduler.failed_jobs import FailedJobs
from fsc_orchestration.defs.scheduler.switches import Switches
from fsc_orchestration.defs.scheduler.tidying import Tidier
from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.dispatch.follower import Follower
from fsc_orchestration.dispatch.remote import RemoteReader
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.watch import Watch
from fsc_orchestration.ledger import facts
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.facts import Beat
from fsc_orchestration.times import utc_now


class Stages:
    def __init__(self) -> None:
        config, ledger, github = runtime.config(), runtime.ledger(), runtime.github()
        self.dispatcher = Dispatcher(ledger, github, config.github)
        self.follower = Follower(ledger, github, config.github)
        self.diagnoser = Diagnoser(ledger, config, github)
        self.remote = RemoteReader(config, github)
        self.watch = Watch(ledger, config)
        self.checks = CheckPublisher()
        self.failed_jobs = FailedJobs(ledger)
        self.tidier = Tidier(ledger, config.retention, utc_now())
        self._switches: Switches | None = None

    def switches(self, context: SensorEvaluationContext) -> Switches:
        if self._switches is None or self._switches.location.repository is not context.repository_def:
            self._switches = Switches(runtime.ledger(), runtime.instance(context), Location(context))
        return self._switches


_stages, _first_tick = cache(Stages), Lock()
_turns = {name: Lock() for name in ("dispatch", "follow", "health", "reload")}


@contextmanager
def stage(name: str) -> Iterator[Stages]:
    """Run one tick of a stage, and record for health whether it worked."""
    beat = facts.beat(name)
    # A tick goes on after its daemon has died or given up, so the next one may arrive early.
    with _turns[name]:
        try:
            with _first_tick:
                stages = _stages()
            yield stages
        except Exception as error:
            why = str(error) if isinstance(error, UserError) else f"{type(error).__name__}. See its ticks."
            with suppress(LedgerError), runtime.ledger().write() as db:
                beat.set(db, Beat(beat.get(db).worked_at, why))
            raise
        with runtime.ledger().write() as db:
            beat.set(db, Beat(utc_now()))
