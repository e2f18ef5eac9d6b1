"""The follow loop: which repos to look at, how often, and within what budget."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.dispatch.commands import wants_command
from fsc_orchestration.dispatch.following import Following
from fsc_orchestration.dispatch.settling import mark_abandoned
from fsc_orchestration.dispatch.standing import read_denials, share_api_statuses
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError
from fsc_orchestration.github.standing import LONG_AGO, RESERVE
from fsc_orchestration.ledger import catalog, pauses, slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import Slot, State

# Ticks come about 5 s apart, so these round up to 5 s and 10 s.
_WHEN_AWAITED, _WHEN_RUNNING = timedelta(seconds=2), timedelta(seconds=8)
_WHEN_LATELY_BUSY, _LATELY = timedelta(minutes=1), timedelta(hours=1)
_THOROUGH_EVERY = timedelta(minutes=5)
_SLOW = timedelta(seconds=3)
_WAIT_SECONDS = 3
_BURST = timedelta(seconds=1)


class _Visits(Struct):
    last: datetime = LONG_AGO
    last_thorough: datetime = LONG_AGO
    last_busy: datetime = LONG_AGO
    was_slow: bool = False


def spacing(open_slots: Sequence[Slot], *, share_left: float, lately_busy: bool, now: datetime) -> timedelta:
    """How long to leave a repo between looks. Polling slows as the hourly budget runs down."""
    if any(s.state in {State.WAITING, State.UNCLEAR} or wants_command(s, now) for s in open_slots):
        usual = _WHEN_AWAITED if any(s.state is not State.WAITING for s in open_slots) else _THOROUGH_EVERY
    elif open_slots:
        usual = _WHEN_RUNNING
    else:
        usual = _WHEN_LATELY_BUSY if lately_busy else _THOROUGH_EVERY
    return usual if share_left > 0.4 else max(usual * 4, timedelta(seconds=30 if share_left > 0.2 else 90))


class Follower:
    def __init__(
        self, ledger: Ledger, github: GitHub, settings: GitHubSettings, *, pool: Executor | None = None
    ) -> None:
        self._ledger, self._session = ledger, github.session
        self._following = Following(ledger, github)
        # Most connections stay free for dispatches.
        self._pool = pool or ThreadPoolExecutor(max(1, settings.max_in_flight * 2 // 5), "follow")
        self._visits: dict[str, _Visits] = defaultdict(_Visits)
        self._looking: dict[str, Future[None]] = {}
        self._open: dict[str, list[Slot]] = {}
        self._active: tuple[datetime, set[str]] = LONG_AGO, set()

    def run(self) -> int:
        """Look at the repos whose turn it is, and return how many. A slow look carries on meanwhile."""
        with self._ledger.write() as db:
            now = self._session.clock()
            mark_abandoned(db, now)
            share_api_statuses(db, self._session)
            # A burst has every connection to itself.
            next_due = catalog.next_due_at(db)
            gives_way = (next_due and abs(next_due - now) < _BURST) or any(
                now - slot.due_at < _BURST for slot in slots.in_states(db, [State.SENDING])
            )
        repos = [] if gives_way else self._whose_turn(now)
        started = []
        for batch in self._batches(repos, now):
            started.append(self._pool.submit(self._look_at, batch))
            self._looking |= dict.fromkeys(batch, started[-1])
        wait(started, _WAIT_SECONDS)
        done = [self._looking.pop(repo) for repo, future in list(self._looking.items()) if future.done()]
        for future in done:
            future.result()
        return len(repos)

    def _batches(self, repos: Sequence[str], now: datetime) -> list[list[str]]:
        """Each repo gets a thread, but those of a credential that has just met a limit share one."""
        serial: dict[str, list[str]] = defaultdict(list)
        parallel = []
        for repo in repos:
            if now < self._session.status(repo).serial_until:
                serial[self._session.credential(repo)].append(repo)
            else:
                parallel.append([repo])
        in_use = set(map(self._session.credential, self._looking))
        return parallel + [batch for credential, batch in serial.items() if credential not in in_use]

    def _whose_turn(self, now: datetime) -> list[str]:
        by_repo: dict[str, list[Slot]] = defaultdict(list)
        with self._ledger.read() as db:
            for slot in slots.in_states(db):
                if not slot.is_native:
                    by_repo[slot.repo].append(slot)
            denied = read_denials(db)
        self._open = by_repo
        repos = []
        for repo in sorted((self._open.keys() | self._active_repos(now)) - self._looking.keys()):
            visits, open_slots = self._visits[repo], self._open.get(repo, [])
            if open_slots:
                visits.last_busy = now
            status, lately_busy = self._session.status(repo), now - visits.last_busy < _LATELY
            gap = spacing(open_slots, share_left=status.share_left(now), lately_busy=lately_busy, now=now)
            if repo in denied:  # A 403 has no ETag, so each one is counted against the budget.
                gap = max(gap, _WHEN_LATELY_BUSY if open_slots else _THOROUGH_EVERY)
            # Either way, since the clock may have been set back.
            if now >= status.blocked_until and abs(now - visits.last) >= gap:
                repos.append(repo)
        return sorted(repos, key=lambda repo: (self._visits[repo].was_slow, repo not in self._open))

    def _active_repos(self, now: datetime) -> set[str]:
        """Repos with a schedule that is on. GitHub hears nothing about the others."""
        if abs(now - self._active[0]) > _WHEN_LATELY_BUSY:
            with self._ledger.read() as db:
                known_pauses = pauses.read(db)
                on = (e for key, e in catalog.entries(db).items() if known_pauses.position(key, now).is_on)
                self._active = (
                    now,
                    {e.key.repo for e in on if not all(row.dbt for row in e.schedule.triggers)},
                )
        return self._active[1]

    def _look_at(self, repos: Sequence[str]) -> None:
        for repo in repos:
            visits, began = self._visits[repo], self._session.clock()
            open_slots = self._open.get(repo, [])
            visits.last = began
            # The last of the budget goes to dispatches, and to what they wait for.
            if is_short := self._session.status(repo).share_left(began) < RESERVE:
                awaited = {slot.key for slot in open_slots if slot.state is State.WAITING}
                if not any(slot.key in awaited and slot.run_id for slot in open_slots):
                    self._following.settle(open_slots)
                    continue
            if thorough := not is_short and abs(began - visits.last_thorough) >= _THOROUGH_EVERY:
                visits.last_thorough = began
            with suppress(GitHubError):  # Not seeing a run is not its failure. The API status tells health.
                self._following.look(repo, open_slots, thorough=thorough)
            visits.was_slow = self._session.clock() - began > _SLOW
