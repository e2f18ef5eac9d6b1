"""The dispatch loop: wait for the instant, claim, send, record."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from itertools import cycle, islice

from sqlalchemy import Connection

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.dispatch.line import PACE_WINDOW, Line, allowance
from fsc_orchestration.dispatch.planning import record_due
from fsc_orchestration.dispatch.review import review
from fsc_orchestration.dispatch.sending import SEND_WITHIN, claim, record_answer
from fsc_orchestration.dispatch.standing import share_standing
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import Answer, Unknown
from fsc_orchestration.github.transport import TIMEOUT_SECONDS
from fsc_orchestration.ledger import catalog, slots, switches
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import Slot, State

# Longer than the gap between two ticks, so that some tick is always there at the instant.
LOOK_AHEAD = timedelta(seconds=15)
# With the last request's timeout on top, this stays inside Dagster's 60 s limit on a tick.
BUDGET = timedelta(seconds=35)
WARM_AHEAD = timedelta(seconds=3)
_REVIEW_EVERY = timedelta(seconds=2)
_LONGEST_NAP = timedelta(seconds=1)


class Dispatcher:
    """Any number of these may share a ledger. With `only`, it sends just those slots and plans none."""

    def __init__(
        self,
        ledger: Ledger,
        github: GitHub,
        settings: GitHubSettings,
        *,
        only: Collection[int] | None = None,
        pool: Executor | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._ledger, self._github, self._settings, self._only = ledger, github, settings, only
        self._clock, self._sleep = github.session.clock, sleep
        self._pool = pool or ThreadPoolExecutor(settings.max_in_flight, "dispatch")
        self._in_flight: dict[Future[Answer], Slot] = {}
        self._line = Line()
        self._reviewed: tuple[datetime, int | None] | None = None
        self._warmed_for: datetime | None = None
        self._next_due: datetime | None = None
        self._room_at: datetime | None = None

    def run(self, read_switches: Callable[[Sequence[Entry]], None] = lambda due: None) -> int:
        """Send what is due, stay for what is nearly due, and return how many slots were claimed."""
        started, claimed = self._clock(), 0
        while self._clock() < started + BUDGET:
            with self._ledger.read() as db:
                due = catalog.due(db, self._clock())
            if due:
                read_switches(due)
            claimed += self.step(due_by=max((e.next_due_at for e in due if e.next_due_at), default=started))
            now = self._clock()
            events = [at for at in (self._next_due, self._room_at) if at and at - now <= LOOK_AHEAD]
            if not self._in_flight and not any(at < started + BUDGET for at in events):
                return claimed
            self._warm(now)
            self._nap(min([now + _LONGEST_NAP, *events]))
        wait(self._in_flight, TIMEOUT_SECONDS)
        self.step(claiming=False)
        return claimed

    def step(self, *, due_by: datetime | None = None, claiming: bool = True) -> int:
        """Record answers, plan, review and claim in one transaction, then send. It never waits."""
        answered = [future for future in self._in_flight if future.done()]
        try:
            with self._ledger.write() as db:
                now = self._clock()
                for future in answered:
                    record_answer(db, self._in_flight[future], _answer_of(future), now)
                claimed = self._claim(db, now, min(now, due_by or now)) if claiming else []
        except BaseException:
            self._reviewed = None  # The line holds changes that were rolled back.
            raise
        # Only now is each answer safe, and each claim certain.
        for future in answered:
            del self._in_flight[future]
        for slot in claimed:
            if not slot.is_native:
                self._in_flight[self._pool.submit(self._send, slot, now + SEND_WITHIN)] = slot
        return len(claimed)

    def _claim(self, db: Connection, now: datetime, due_by: datetime) -> list[Slot]:
        planned = 0
        if self._only is None:
            if due := catalog.due(db, due_by):
                planned = record_due(db, due, now)
            self._next_due = catalog.next_due_at(db)
        claimed = []
        if planned or not self._line or self._review_is_stale(db, now):
            ready = [slot for slot in review(db, now) if self._only is None or slot.id in self._only]
            claimed = [won for slot in ready if slot.is_native and (won := claim(db, slot, now))]
            self._line = Line(slot for slot in ready if not slot.is_native)
            self._reviewed = now, switches.last_flip(db)
        return claimed + self._claim_in_turn(db, now)

    def _review_is_stale(self, db: Connection, now: datetime) -> bool:
        if self._reviewed is None:
            return True
        at, last_flip = self._reviewed
        return now - at >= _REVIEW_EVERY or last_flip != switches.last_flip(db)

    def _claim_in_turn(self, db: Connection, now: datetime) -> list[Slot]:
        standing = share_standing(db, self._github.session)
        self._room_at = None
        if not self._line:
            return []
        # Counted from the ledger, so that the limits hold across processes.
        timed_out = now - timedelta(seconds=TIMEOUT_SECONDS)
        busy = Counter(s.repo for s in slots.in_states(db, [State.SENDING]) if s.active_since > timed_out)
        is_paced = self._settings.dispatches_per_minute or now < standing.serial_until
        sent = slots.sent_since(db, now - PACE_WINDOW) if is_paced else []
        room, room_at = allowance(self._settings, standing, in_flight=busy.total(), sent=sent, now=now)
        claimed = [won for slot in self._line.take(room, busy) if (won := claim(db, slot, now))]
        if claimed and is_paced:
            slots.count_as_sent(db, len(claimed), now, forget_before=now - PACE_WINDOW)
        if self._line:
            self._room_at = room_at or now + _LONGEST_NAP
        return claimed

    def _send(self, slot: Slot, by: datetime) -> Answer:
        request = slot.request
        return self._github.dispatch(
            slot.repo, slot.workflow, file=request.file, ref=request.ref, inputs=request.inputs, by=by
        )

    def _warm(self, now: datetime) -> None:
        """Open connections, mint tokens and learn default branches while there is time. Failures can wait."""
        due_at = self._next_due
        if not due_at or due_at == self._warmed_for or not _LONGEST_NAP < due_at - now <= WARM_AHEAD:
            return
        self._warmed_for = due_at
        with self._ledger.read() as db:
            board = switches.switchboard(db)
            due = [e.schedule for e in catalog.due(db, due_at) if board.position(e.key, due_at).is_on]
        due = [schedule for schedule in due if not all(row.dbt for row in schedule.triggers)]
        if now < self._github.session.standing.serial_until:
            return
        repos = dict.fromkeys(schedule.repo for schedule in due)
        for repo in islice(cycle(repos), min(len(due), self._settings.max_in_flight)):
            self._pool.submit(self._github.ping, repo)
        for repo in {schedule.repo for schedule in due if not all(row.ref for row in schedule.triggers)}:
            self._pool.submit(self._github.default_branch, repo, refresh=True)

    def _nap(self, until: datetime) -> None:
        seconds = max(0.0, (until - self._clock()).total_seconds())
        if self._in_flight:
            wait(self._in_flight, seconds, return_when=FIRST_COMPLETED)
        else:
            self._sleep(seconds)


def _answer_of(future: Future[Answer]) -> Answer:
    if error := future.exception():
        return Unknown(None, f"The request broke off ({type(error).__name__}).")
    return future.result()
