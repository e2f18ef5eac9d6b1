"""The dispatch loop: wait for the instant, claim the slot, send its request, and record the answer."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from itertools import cycle, islice

from sqlalchemy import Connection

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.dispatch.clock_check import check_clock
from fsc_orchestration.dispatch.planner import record_due
from fsc_orchestration.dispatch.queue import PACE_WINDOW, SendQueue, allowance
from fsc_orchestration.dispatch.release import (
    doubt_next_in_backfill,
    release_backfills,
    release_catch_ups,
    stop_backfill,
)
from fsc_orchestration.dispatch.rules import is_early, review
from fsc_orchestration.dispatch.run_search import doubt_unsent_slots, find_earlier_run
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import Accepted, Answer, Deferred, Refused, Unknown
from fsc_orchestration.github.rate_limit import ApiStatus, note_denial, share_api_statuses
from fsc_orchestration.github.refusals import blocks_owner
from fsc_orchestration.github.session import TIMEOUT_SECONDS
from fsc_orchestration.ledger import pauses, slots, stored_schedules, transitions
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import IN_DOUBT, Cause, Reason, Slot, State
from fsc_orchestration.ledger.planned import next_in_backfills
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.times import LONG_AGO

# A claim is used at once or not at all, and is abandoned once its request must have timed out.
SEND_WITHIN = timedelta(seconds=10)
ABANDONED_AFTER = timedelta(seconds=30)
_SOONEST_RESEND, _LATEST_RESEND = timedelta(seconds=2), timedelta(minutes=1)

# Longer than the gap between two ticks, so that some tick is always there at the instant.
LOOK_AHEAD = timedelta(seconds=15)
# A busy tick leaves after BUDGET, unless a slot is due before the next tick could be there. It then sees
# that burst off, which still ends well inside Dagster's 60 s limit.
BUDGET, _HANDOVER, _BURST = timedelta(seconds=35), timedelta(seconds=10), timedelta(seconds=5)
_LAST_ANSWERS_SECONDS = 2
_SLOW_ANSWER = timedelta(seconds=5)
WARM_AHEAD = timedelta(seconds=3)
_REVIEW_EVERY = timedelta(seconds=2)
_CHECK_CLOCK_EVERY = timedelta(seconds=30)
_LONGEST_NAP = timedelta(seconds=1)


def record_answers(db: Connection, answers: Sequence[tuple[Slot, Answer]], now: datetime) -> None:
    with transitions.batched(db, [claimed for claimed, _ in answers]):
        applied = [_apply(db, claimed, answer, now) for claimed, answer in answers]
    for (claimed, answer), answered in zip(answers, applied, strict=True):
        if answered is None:
            _record_late_answer(db, claimed, answer, now)
        elif answered.is_backfill and answered.reason_code is Reason.ALREADY_RAN:
            doubt_next_in_backfill(db, answered, answered.active_since)
        elif answered.is_backfill and answered.state is State.REFUSED:
            stop_backfill(db, answered, now)


def _record_late_answer(db: Connection, claimed: Slot, answer: Answer, now: datetime) -> None:
    # It changed while the request was out: cancelled, or given up for abandoned. The answer still counts.
    for slot in slots.by_ids(db, [claimed.id]):
        resend_pending = slot.state is State.WAITING and isinstance(answer, Accepted)
        if slot.sent_at == claimed.sent_at and (slot.state in IN_DOUBT or resend_pending):
            _apply(db, slot, answer, now)


def _apply(db: Connection, slot: Slot, answer: Answer, now: datetime) -> Slot | None:
    match answer:
        case Accepted(run_id=int() as run_id, sent_earlier_at=datetime() as sent_at):
            return transitions.adopt_earlier_run(db, slot, run_id, answer.url, sent_at, now)
        case Accepted():
            return transitions.mark_accepted(db, slot, answer.status, answer.run_id, answer.url, now)
        case Refused() if blocks_owner(answer.reason):
            note_denial(db, slot.repo, answer.reason, now)
            return transitions.mark_refused(
                db, slot, answer.status, Reason.OWNER_BLOCKS_US, answer.reason, now
            )
        case Refused():
            return transitions.mark_refused(db, slot, answer.status, Reason.REFUSED, answer.reason, now)
        case Deferred():
            wait = min(max((now - slot.ready_at) / 4, _SOONEST_RESEND), _LATEST_RESEND)
            return transitions.defer(db, slot, answer.status, answer.reason, now + wait, now)
        case Unknown():
            return transitions.mark_unclear(db, slot, answer.status, answer.reason, now)


def warm(ledger: Ledger, github: GitHub, pool: Executor, due_at: datetime, *, connections: int) -> None:
    """Start the requests and return. Their failures can wait for the dispatch itself."""
    session = github.session
    with ledger.read() as db:
        known_pauses = pauses.read(db)
        due = [
            e.schedule for e in stored_schedules.due(db, due_at) if known_pauses.position(e.key, due_at).is_on
        ]
    due = [schedule for schedule in due if schedule.uses_github]
    due = [schedule for schedule in due if session.clock() >= session.status(schedule.repo).serial_until]
    repos = dict.fromkeys(schedule.repo for schedule in due)
    for repo in islice(cycle(repos), min(len(due), connections)):
        pool.submit(github.ping, repo)
    for repo in {schedule.repo for schedule in due if not all(row.ref for row in schedule.triggers)}:
        pool.submit(github.default_branch, repo, refresh=True)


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
        self._queue = SendQueue()
        self._slow_repos: set[str] = set()
        self._reviewed: tuple[datetime, int | None] | None = None
        self._released_at = LONG_AGO
        self._warmed_for: datetime | None = None
        self._checked_at: datetime | None = None
        self._next_due: datetime | None = None
        self._room_at: datetime | None = None

    def run(self, read_switches: Callable[[Sequence[StoredSchedule]], None] = lambda due: None) -> int:
        """Send what is due, stay for what is nearly due, and return how many slots were claimed."""
        started, claimed = self._clock(), 0
        leave_at, looked_at = started + BUDGET, LONG_AGO
        while (now := self._clock()) < leave_at:
            # Between the answers of a burst, each query would hold up the next requests.
            if self._in_flight and self._next_due and now < min(self._next_due, looked_at + _LONGEST_NAP):
                claimed += self.step(planning=False)
            else:
                with self._ledger.read() as db:
                    due, looked_at = stored_schedules.due(db, now) or _backfilling(db), now
                if due:
                    read_switches(due)
                claimed += self.step(due_by=now)
            now = self._clock()
            if self._next_due and self._next_due <= started + BUDGET + _HANDOVER:
                leave_at = max(leave_at, self._next_due + _BURST)
            events = [at for at in (self._next_due, self._room_at) if at and at - now <= LOOK_AHEAD]
            if not self._in_flight and not any(at < leave_at for at in events):
                return claimed
            self._warm(now)
            self._nap(min([now + _LONGEST_NAP, *events]))
        wait(self._in_flight, _LAST_ANSWERS_SECONDS)  # Slower ones are recorded by the next call.
        self.step(claiming=False)
        return claimed

    def step(self, *, due_by: datetime | None = None, planning: bool = True, claiming: bool = True) -> int:
        """Record answers, plan, review and claim in one transaction, then send. It never waits."""
        if claiming and self._only is None:
            self._check_what_is_known()
        answered = [future for future in self._in_flight if future.done()]
        try:
            with self._ledger.write() as db:
                now = self._clock()
                self._record(db, [(self._in_flight[each], _answer_of(each)) for each in answered], now)
                planned = self._plan(db, now, min(now, due_by or now)) if claiming and planning else 0
                claimed = self._claim(db, now, planned) if claiming else []
        except BaseException:
            self._reviewed = None  # The queue holds changes that were rolled back.
            raise
        # Only now is each answer safe, and each claim certain.
        for future in answered:
            del self._in_flight[future]
        for slot in claimed:
            if not slot.is_native:
                self._in_flight[self._pool.submit(self._send, slot, now + SEND_WITHIN)] = slot
        return len(claimed)

    def _check_what_is_known(self) -> None:
        now = self._clock()
        if self._checked_at is None:
            with self._ledger.write() as db:
                doubt_unsent_slots(db)
            self._checked_at = LONG_AGO
        if abs(now - self._checked_at) > _CHECK_CLOCK_EVERY:
            self._checked_at = LONG_AGO  # A check that fails is made again at once.
            check_clock(self._ledger, self._github, now)
            self._checked_at = now

    def _record(self, db: Connection, answers: Sequence[tuple[Slot, Answer]], now: datetime) -> None:
        record_answers(db, answers, now)
        for slot, _ in answers:
            was_slow = now - slot.active_since > _SLOW_ANSWER
            (self._slow_repos.add if was_slow else self._slow_repos.discard)(slot.repo)

    def _plan(self, db: Connection, now: datetime, due_by: datetime) -> int:
        if self._only is not None:
            return 0
        planned = record_due(db, due, now) if (due := stored_schedules.due(db, due_by)) else 0
        self._next_due = stored_schedules.next_due_at(db)
        return planned

    def _claim(self, db: Connection, now: datetime, planned: int) -> list[Slot]:
        claimed = []
        is_idle = not self._queue and all(future.done() for future in self._in_flight)
        # Not while a burst is going out, which planned slots must not slow down.
        if is_idle and not planned and abs(now - self._released_at) >= _REVIEW_EVERY:
            self._release(db, now)
        if planned or is_idle or self._review_is_stale(db, now):
            ready = review(db, now, self._only)
            claimed = [won for slot in ready if slot.is_native and (won := transitions.claim(db, slot, now))]
            last_sent = slots.last_dispatch_of_waiting(db) if len(ready) > 1 else {}
            self._queue = SendQueue((slot for slot in ready if not slot.is_native), last_sent)
            self._reviewed = now, pauses.last_change(db)
        return claimed + self._claim_in_turn(db, now)

    def _release(self, db: Connection, now: datetime) -> None:
        self._released_at = now
        # While missed slots are still being recorded, it is not known which is the newest.
        if self._only is None and not (self._next_due and self._next_due <= now):
            release_catch_ups(db, now)
        release_backfills(db, now, self._only)

    def _review_is_stale(self, db: Connection, now: datetime) -> bool:
        if self._reviewed is None:
            return True
        at, last_pause_change = self._reviewed
        return abs(now - at) >= _REVIEW_EVERY or last_pause_change != pauses.last_change(db)

    def _claim_in_turn(self, db: Connection, now: datetime) -> list[Slot]:
        statuses = share_api_statuses(db, self._github.session)
        self._room_at = None
        if not self._queue:
            return []
        credential_of, most_in_flight = self._github.session.credential, self._settings.max_in_flight
        # Counted from the ledger, so that the limits hold across processes.
        busy = Counter(slots.repos_sending(db, since=now - timedelta(seconds=TIMEOUT_SECONDS)))
        room, room_at = {}, {}
        for credential in set(map(credential_of, self._queue.repos)):
            room[credential], room_at[credential] = allowance(
                self._settings,
                statuses.get(credential, ApiStatus()),
                in_flight=sum(count for repo, count in busy.items() if credential_of(repo) == credential),
                sent=slots.sent_within(db, credential, PACE_WINDOW, now),
                now=now,
            )
        claimed: list[Slot] = []
        has_room = busy.total() < most_in_flight and any(room.values())
        with transitions.batched(db, self._queue.slots if has_room else ()):
            while busy.total() < most_in_flight and (
                slot := self._queue.pop(
                    busy, self._slow_repos, most_in_flight, lambda r: room[credential_of(r)] > 0
                )
            ):
                if won := transitions.claim(db, slot, now):
                    claimed.append(won)
                    busy[slot.repo] += 1
                    room[credential_of(slot.repo)] -= 1
        if claimed:
            slots.count_as_sent(db, [credential_of(slot.repo) for slot in claimed], PACE_WINDOW, now)
        self._room_at = min(
            (room_at[credential_of(repo)] or now + _LONGEST_NAP for repo in self._queue.repos), default=None
        )
        return claimed

    def _send(self, slot: Slot, by: datetime) -> Answer:
        request = slot.request
        if is_early(slot, self._clock()):
            return Deferred(None, "The clock was set back as it was about to be sent.")
        if slot.search_from and (
            found := find_earlier_run(self._ledger, self._github, slot, slot.search_from)
        ):
            return found
        return self._github.dispatch(
            slot.repo,
            slot.workflow,
            file=request.file,
            ref=request.ref,
            inputs=request.inputs_at(slot.due_at),
            by=by,
        )

    def _warm(self, now: datetime) -> None:
        due_at = self._next_due
        if due_at and due_at != self._warmed_for and _LONGEST_NAP < due_at - now <= WARM_AHEAD:
            self._warmed_for = due_at
            warm(self._ledger, self._github, self._pool, due_at, connections=self._settings.max_in_flight)

    def _nap(self, until: datetime) -> None:
        seconds = max(0.0, (until - self._clock()).total_seconds())
        if self._in_flight:
            wait(self._in_flight, seconds, return_when=FIRST_COMPLETED)
        else:
            self._sleep(seconds)


def _backfilling(db: Connection) -> list[StoredSchedule]:
    keys = [slot.key for slot in next_in_backfills(db)]
    return list(stored_schedules.some(db, keys).values()) if keys else []


def _answer_of(future: Future[Answer]) -> Answer:
    if error := future.exception():
        return Unknown(None, f"The request broke off ({type(error).__name__}).")
    return future.result()


class PromptDispatcher:
    """Sends at once the slots that no clock announces: those that follow a run's end, or a person's wish."""

    def __init__(
        self, ledger: Ledger, github: GitHub, settings: GitHubSettings, pool: Executor | None = None
    ) -> None:
        self._ledger, self._github, self._settings = ledger, github, settings
        self._pool = pool or ThreadPoolExecutor(settings.max_in_flight, "prompt")
        self._revision = 0

    def run(self, is_switched_on: Callable[[], bool] = lambda: True) -> int:
        with self._ledger.read() as db:
            if (revision := slots.last_revision(db)) == self._revision:
                return 0
            self._revision, waiting = revision, slots.in_states(db, [State.WAITING])
        keys = {s.key for s in waiting if s.cause is not Cause.SCHEDULE or s.reason_code is Reason.OVERLAP}
        # With the workflow's other slots, so that they keep their order.
        if not (ids := {slot.id for slot in waiting if slot.key in keys}) or not is_switched_on():
            return 0
        return Dispatcher(self._ledger, self._github, self._settings, only=ids, pool=self._pool).run()
