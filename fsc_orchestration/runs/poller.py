"""Polling GitHub for the state of our runs: which repos, how often, and within what budget."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Lock

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.github.rate_limit import (
    RESERVE,
    read_denials,
    share_api_statuses,
)
from fsc_orchestration.ledger import pauses, slots, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.runs.poll_rate import (
    KEPT_FOR_AWAITED,
    MOST_REQUESTS_A_MINUTE,
    WHEN_IDLE,
    WHEN_LATELY_BUSY,
    Need,
    need_of,
    poll_intervals,
)
from fsc_orchestration.runs.repo_poller import RepoPoller
from fsc_orchestration.runs.unconfirmed import mark_abandoned
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import LONG_AGO

_LATELY = timedelta(hours=1)
_THOROUGH_EVERY = timedelta(minutes=5)
_SLOW = timedelta(seconds=3)
_WAIT_SECONDS = 3
_BURST, _BURST_FROM = timedelta(seconds=1), 10
# Whoever runs the poller between ticks does so this often. A poll that is due within half of it is made.
STEP = timedelta(seconds=0.5)
_MINUTE = timedelta(minutes=1)
# A dispatch, a warm connection for it, and then its run's jobs.
_REQUESTS_A_SLOT = 3


def _last_duration(db: Connection, slot: Slot) -> timedelta:
    """That of the row's last run, if it succeeded. Otherwise this one may end at any moment."""
    ended = (s for s in slots.newest_of_work(db, slot.key, slot.work, 5) if s.ended_at)
    last = next(ended, None)
    return (last and last.state is State.SUCCEEDED and last.duration) or timedelta.resolution


class _PollTimes(Struct):
    last: datetime = LONG_AGO
    last_thorough: datetime = LONG_AGO
    last_busy: datetime = LONG_AGO
    was_slow: bool = False


class RunPoller:
    """Polls each repo when it is due. `on_end` is called, in a polling thread, once some run has ended."""

    def __init__(
        self,
        ledger: Ledger,
        github: GitHub,
        settings: GitHubSettings,
        *,
        pool: Executor | None = None,
        read_switches: Callable[[Sequence[StoredSchedule]], None] = lambda followers: None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._ledger, self._session = ledger, github.session
        self._read_switches, self._on_end = read_switches, on_end
        self._repo_poller = RepoPoller(ledger, github, self._read_followers_switches)
        # Most connections stay free for dispatches.
        self._pool = pool or ThreadPoolExecutor(max(1, settings.max_in_flight * 2 // 5), "follow")
        self._lock = Lock()
        self._poll_times: dict[str, _PollTimes] = defaultdict(_PollTimes)
        self._polling: dict[str, Future[None]] = {}
        self._open: dict[str, list[Slot]] = {}
        self._read_at: tuple[int, int] | None = None
        self._followers: dict[Key, list[Key]] = {}
        self._usual_durations: dict[int, timedelta] = {}
        self._active: tuple[datetime, set[str]] = LONG_AGO, set()
        self._failure_seen_at = LONG_AGO

    @property
    def has_open_slots(self) -> bool:
        return bool(self._open)

    def run(self) -> int:
        """Poll the repos that are due for it, and return how many. A slow poll carries on meanwhile."""
        with self._ledger.write() as db:
            mark_abandoned(db, self._session.clock())
            share_api_statuses(db, self._session)
        started = self.start_polls()
        wait(started, _WAIT_SECONDS)
        with self._lock:
            self._collect_polls()
        return len(started)

    def start_polls(self) -> list[Future[None]]:
        """Return at once, with a future for each repo that was due for a poll."""
        with self._lock:
            self._collect_polls()
            now = self._session.clock()
            repos = self._repos_to_poll(now)
            for batch in self._batches(repos, now):
                self._polling |= dict.fromkeys(batch, self._pool.submit(self._poll, batch))
            return [self._polling[repo] for repo in repos]

    def _collect_polls(self) -> None:
        done = [self._polling.pop(repo) for repo, future in list(self._polling.items()) if future.done()]
        for future in done:
            future.result()

    def _batches(self, repos: Sequence[str], now: datetime) -> list[list[str]]:
        """Each repo gets a thread, but those of a credential that has just met a limit share one."""
        serial: dict[str, list[str]] = defaultdict(list)
        parallel = []
        for repo in repos:
            if now < self._session.status(repo).serial_until:
                serial[self._session.credential(repo)].append(repo)
            else:
                parallel.append([repo])
        in_use = set(map(self._session.credential, self._polling))
        return parallel + [batch for credential, batch in serial.items() if credential not in in_use]

    def _repos_to_poll(self, now: datetime) -> list[str]:
        with self._ledger.read() as db:
            self._read_open_slots(db)
            denied, is_burst = read_denials(db), self._is_burst(db, now)
            kept_for_slots = _REQUESTS_A_SLOT * stored_schedules.count_due(db, now + _MINUTE)
        by_credential: dict[str, dict[str, Need]] = defaultdict(dict)
        for repo in sorted(self._open.keys() | self._active_repos(now)):
            by_credential[self._session.credential(repo)][repo] = self._need_of(repo, now)
        chosen: list[str] = []
        for credential, needs in by_credential.items():
            due = self._due_repos(needs, denied, now)
            reads, writes = (self._session.sent_lately(credential, method) for method in ("GET", "POST"))
            # However many slots are dispatched, their runs must still be followed.
            for_slots = min(writes + kept_for_slots, MOST_REQUESTS_A_MINUTE // 2)
            room = max(MOST_REQUESTS_A_MINUTE - reads - for_slots, 0)
            awaited = [repo for repo in due if needs[repo] is Need.AWAITED][:room]
            # A burst has the connections to itself, but for what its slots may be waiting on.
            room = 0 if is_burst else max(room - len(awaited) - KEPT_FOR_AWAITED, 0)
            chosen += awaited + [repo for repo in due if needs[repo] is not Need.AWAITED][:room]
        return sorted(chosen, key=lambda repo: self._poll_times[repo].was_slow)

    def _read_open_slots(self, db: Connection) -> None:
        versions = slots.last_revision(db), system_state.schedules_version(db)
        if versions == self._read_at:
            return
        if not self._read_at or versions[1] != self._read_at[1]:
            followers = defaultdict(list)
            for entry in stored_schedules.with_after_rows(db):
                for upstream in entry.schedule.upstream:
                    followers[upstream].append(entry.key)
            self._followers = dict(followers)
        by_repo, usual = defaultdict(list), {}
        for slot in (slot for slot in slots.in_states(db) if not slot.is_native):
            by_repo[slot.repo].append(slot)
            if slot.state is State.RUNNING:
                usual[slot.id] = self._usual_durations.get(slot.id) or _last_duration(db, slot)
        self._open, self._usual_durations, self._read_at = dict(by_repo), usual, versions

    def _is_burst(self, db: Connection, now: datetime) -> bool:
        unsent = (s for own in self._open.values() for s in own if s.state in {State.WAITING, State.SENDING})
        going_out = sum(abs(now - slot.due_at) < _BURST for slot in unsent)
        is_near = (next_due := stored_schedules.next_due_at(db)) and abs(next_due - now) < _BURST
        return going_out + (stored_schedules.count_due(db, now + _BURST) if is_near else 0) >= _BURST_FROM

    def _need_of(self, repo: str, now: datetime) -> Need:
        times = self._poll_times[repo]
        if repo in self._open:
            times.last_busy = now
            return need_of(self._open[repo], self._followers, self._usual_durations, now)
        return Need.LATELY_BUSY if now - times.last_busy < _LATELY else Need.IDLE

    def _due_repos(self, needs: Mapping[str, Need], denied: Container[str], now: datetime) -> list[str]:
        """Give one credential's repos that are due for a poll: those with open runs first, oldest first."""
        status = self._session.status(next(iter(needs)))
        if now < status.blocked_until:
            return []
        intervals = poll_intervals(Counter(needs.values()), status.share_left(now))
        due = []
        for repo, need in needs.items():
            last, interval = self._poll_times[repo].last, intervals[need]
            if repo in denied:  # A 403 has no ETag, so each one is counted against the budget.
                interval = max(interval, WHEN_LATELY_BUSY if repo in self._open else WHEN_IDLE)
            elif need <= Need.RUNNING and last < self._failure_seen_at - STEP and status.can_spare(0.4, now):
                interval = timedelta(0)  # Failures that have one cause are then found in time for one digest.
            # Either way, since the clock may have been set back.
            if repo not in self._polling and abs(now - last) + STEP / 2 >= interval:
                due.append(repo)
        return sorted(due, key=lambda repo: (needs[repo] > Need.RUNNING, self._poll_times[repo].last))

    def _read_followers_switches(self, upstream: Key) -> None:
        if followers := self._followers.get(upstream):
            with self._ledger.read() as db:
                entries = stored_schedules.some(db, followers)
            self._read_switches(list(entries.values()))

    def _active_repos(self, now: datetime) -> set[str]:
        """Repos with a schedule that is on. GitHub hears nothing about the others."""
        if abs(now - self._active[0]) > WHEN_LATELY_BUSY:
            with self._ledger.read() as db:
                known_pauses = pauses.read(db)
                on = (
                    e
                    for key, e in stored_schedules.entries(db).items()
                    if known_pauses.position(key, now).is_on
                )
                self._active = (
                    now,
                    {e.key.repo for e in on if e.schedule.uses_github},
                )
        return self._active[1]

    def _poll(self, repos: Sequence[str]) -> None:
        for repo in repos:
            times, began = self._poll_times[repo], self._session.clock()
            open_slots = self._open.get(repo, [])
            times.last = began
            # The last of the budget goes to dispatches, and to what they wait for.
            if is_short := self._session.status(repo).share_left(began) < RESERVE:
                awaited = {slot.key for slot in open_slots if slot.state is State.WAITING}
                if not any(slot.key in awaited and slot.run_id for slot in open_slots):
                    self._repo_poller.settle(open_slots)
                    continue
            if thorough := not is_short and abs(began - times.last_thorough) >= _THOROUGH_EVERY:
                times.last_thorough = began
            with suppress(GitHubError):  # Not seeing a run is not its failure. The API status tells health.
                if ended := self._repo_poller.poll(repo, open_slots, thorough=thorough):
                    if any(slot.state is State.FAILED for slot in ended):
                        self._failure_seen_at = self._session.clock()
                    self._on_end()
            times.was_slow = self._session.clock() - began > _SLOW
