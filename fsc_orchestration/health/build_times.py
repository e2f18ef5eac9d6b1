"""When the CSV rows that build models are due, and by when a build should have ended."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise

from sqlalchemy import Connection

from fsc_orchestration.ledger import models, pauses, stored_schedules
from fsc_orchestration.ledger.models import Builder
from fsc_orchestration.ledger.pauses import Pauses
from fsc_orchestration.schedules.due_times import next_slot, slots_between
from fsc_orchestration.schedules.model import Key, Schedule, Trigger

GRACE = timedelta(minutes=15)
"""For the wait for a runner, and for the run's log to be read."""
_SLOWER_THAN_USUAL, _WINDOW_SLACK = 2, 1.4
_SAMPLE_FROM = datetime(2024, 1, 1, tzinfo=UTC)
_SAMPLED_SLOTS = 14


class BuildTimes:
    def __init__(
        self, schedules: Mapping[Key, Schedule], builders: Iterable[Builder], pauses: Pauses, now: datetime
    ) -> None:
        self._schedules, self._pauses, self._now = schedules, pauses, now
        self._usual_seconds: dict[Key, float] = {}
        for builder in builders:
            self._usual_seconds[builder.key] = max(builder.seconds, self._usual_seconds.get(builder.key, 0))
        # Asked for each of thousands of models, which share a few hundred rows.
        self.is_on: Callable[[Key], bool] = cache(self._is_on)
        self.next_build: Callable[[Key, str], datetime | None] = cache(self._next_build)
        self._slot_after = cache(self._first_slot_after)
        self._deadlines: dict[object, datetime | None] = {}

    def deadline(self, builder: Builder, built_at: datetime, runs_sat_out: int) -> datetime | None:
        """Return when a model that was built at `built_at` should have been built again by this row."""
        asked = builder.repo, builder.workflow, builder.work, built_at.timestamp() // 60, runs_sat_out
        if asked not in self._deadlines:
            due_at: datetime | None = built_at
            for _ in range(1 + runs_sat_out):
                due_at = due_at and self._slot_after(builder.key, builder.work, due_at, frozenset())
            self._deadlines[asked] = due_at and due_at + _allowance(builder.seconds)
        return self._deadlines[asked]

    def window_seconds(self, builder: Builder) -> float | None:
        """Return the oldest that the row's models get between two builds that are on time, rounded up."""
        if not (gap := self._longest_gap(builder.key, builder.work, frozenset())):
            return None
        needed = math.ceil((gap + _allowance(builder.seconds)) / GRACE) * GRACE.total_seconds()
        # A new window reloads Dagster's definitions, so one that is only a little too wide is kept.
        current = builder.window_seconds
        return current if current and needed <= current <= needed * _WINDOW_SLACK else needed

    def _next_build(self, key: Key, work: str) -> datetime | None:
        """None: it is paused with no end, or nothing schedules it."""
        if not (schedule := self._schedules.get(key)) or not schedule.enabled:
            return None
        start = self._now if self.is_on(key) else self._pauses.position(key, self._now).until
        return start and self._slot_after(key, work, start, frozenset())

    def _is_on(self, key: Key, path: frozenset[Key] = frozenset()) -> bool:
        """A workflow that only follows others is off when they all are."""
        schedule = self._schedules.get(key)
        if not (schedule and schedule.enabled and self._pauses.position(key, self._now).is_on) or key in path:
            return False
        return any(
            row.cron or all(self._is_on(parent, path | {key}) for parent in row.upstream)
            for row in schedule.triggers
        )

    def _first_slot_after(
        self, key: Key, work: str | None, start: datetime, path: frozenset[Key]
    ) -> datetime | None:
        rows = self._rows(key, work, path)
        times = [next_slot(_schedule_of(rows), start)]
        for row in rows:
            ends = [
                due_at + timedelta(seconds=self._usual_seconds.get(parent, 0))
                for parent in row.upstream
                if (due_at := self._slot_after(parent, None, start, path | {key}))
            ]
            times.append(max(ends, default=None))
        return min(filter(None, times), default=None)

    def _longest_gap(self, key: Key, work: str | None, path: frozenset[Key]) -> timedelta | None:
        rows = self._rows(key, work, path)
        gaps = [_longest_cron_gap(tuple((row.cron, row.timezone) for row in rows if row.cron))]
        for row in rows:
            waits = [
                gap + timedelta(seconds=self._usual_seconds.get(parent, 0))
                for parent in row.upstream
                if (gap := self._longest_gap(parent, None, path | {key}))
            ]
            gaps.append(max(waits, default=None))
        return min(filter(None, gaps), default=None)

    def _rows(self, key: Key, work: str | None, path: frozenset[Key]) -> Sequence[Trigger]:
        """`path` holds the workflows that led here, so that a cycle of `after` rows ends."""
        schedule = self._schedules.get(key)
        if schedule is None or key in path:
            return ()
        return [row for row in schedule.triggers if work in {None, row.work}]


def read_build_times(db: Connection, now: datetime) -> BuildTimes:
    schedules = {key: entry.schedule for key, entry in stored_schedules.entries(db).items()}
    return BuildTimes(schedules, models.builders(db), pauses.read(db), now)


def _allowance(usual_seconds: float) -> timedelta:
    return timedelta(seconds=usual_seconds * _SLOWER_THAN_USUAL) + GRACE


def _schedule_of(rows: Iterable[Trigger]) -> Schedule:
    return Schedule(repo="", workflow="", triggers=tuple(rows))


@cache
def _longest_cron_gap(crons: tuple[tuple[str, str], ...]) -> timedelta | None:
    if not crons:
        return None
    schedule = _schedule_of(Trigger(cron=cron, timezone=zone) for cron, zone in crons)
    # A week shows the nights and the weekend, and a rarer cron needs its first slots.
    end = _SAMPLE_FROM + timedelta(days=8)
    week = slots_between(schedule, _SAMPLE_FROM, end)
    later = islice(slots_between(schedule, end, end + timedelta(days=3_000)), _SAMPLED_SLOTS)
    instants = [instant for instant, _ in (*week, *later)]
    gap = max((second - first for first, second in pairwise(instants)), default=None)
    clock_change = timedelta(hours=any(zone != "UTC" for _, zone in crons))
    return gap and gap + clock_change
