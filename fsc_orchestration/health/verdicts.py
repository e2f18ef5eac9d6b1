"""The one place that decides whether a schedule is healthy."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from msgspec import Struct

from fsc_orchestration.health import troubles
from fsc_orchestration.health.blackouts import Blackouts
from fsc_orchestration.health.conditions import Condition, Trouble
from fsc_orchestration.health.evidence import STRIP, is_result, settled_at
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.ledger.pauses import Pauses, Switch
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.schedules.model import Key

# GitHub's own cron can double a slot hours after it was due.
RIVAL_GONE_AFTER = timedelta(hours=2)


class ScheduleHealth(Struct, frozen=True, kw_only=True):
    key: Key
    entry: Entry
    switch: Switch
    condition: Condition
    troubles: Sequence[Trouble] = ()
    """Worst first."""
    recent: Sequence[Slot] = ()
    """The slots that it was judged by, newest first."""
    doubled: Sequence[Slot] = ()
    """The recent slots that another scheduler fired too."""

    @property
    def trouble(self) -> Trouble | None:
        return self.troubles[0] if self.troubles else None

    @property
    def healthy(self) -> bool:
        return not self.troubles

    @property
    def is_on(self) -> bool:
        return self.entry.schedule.enabled and self.switch.is_on

    @property
    def detail(self) -> str:
        if self.trouble:
            return self.trouble.why
        if self.condition is Condition.DISABLED:
            return "Its row has enabled set to false."
        return "" if self.is_on else str(self.switch)

    @property
    def next_due_at(self) -> datetime | None:
        return self.entry.next_due_at if self.is_on else None

    @property
    def strip(self) -> list[State]:
        """The last outcomes, oldest first."""
        return [slot.state for slot in reversed(self.recent[:STRIP])]


class Surroundings(Struct, frozen=True):
    """What is true for all schedules at once."""

    known_pauses: Pauses
    disabled_on_github: dict[str, tuple[str, ...]]
    blackouts: Blackouts


def judge(entry: Entry, recent: Sequence[Slot], around: Surroundings, now: datetime) -> ScheduleHealth:
    key = entry.key
    switch = around.known_pauses.position(key, now)
    found, doubled = [], []
    if not entry.schedule.enabled:
        condition = Condition.DISABLED
    elif not switch.is_on:
        condition = Condition.OFF if switch.scope is None else Condition.PAUSED
    else:
        counted = _since_last_pause(key, recent, switch, around.known_pauses)
        found = _troubles(entry, counted, around, now)
        condition = Condition.OK if any(map(is_result, counted)) else Condition.NEW
        doubled = _doubled(counted, now)
    return ScheduleHealth(
        key=key,
        entry=entry,
        switch=switch,
        condition=found[0].condition if found else condition,
        troubles=found,
        recent=recent,
        doubled=doubled,
    )


def _since_last_pause(key: Key, recent: Sequence[Slot], switch: Switch, known_pauses: Pauses) -> list[Slot]:
    """People pause a workflow to mend it, so what ended before the pause did is no longer held against it."""
    after_pause = list(takewhile(lambda slot: slot.state is not State.PAUSED, recent))
    resumed_at = switch.made_at
    before_pause = recent[len(after_pause) :]
    if before_pause:
        # A run that was started before the pause may still be going, or have ended since.
        last_paused = before_pause[0].due_at
        after_pause += [s for s in before_pause if s.is_open or (s.ended_at and s.ended_at > last_paused)]
    if switch.scope is None or known_pauses.position(key, resumed_at - timedelta.resolution).is_on:
        return after_pause
    return [slot for slot in after_pause if slot.is_open or settled_at(slot) >= resumed_at]


def _troubles(entry: Entry, slots: Sequence[Slot], around: Surroundings, now: datetime) -> list[Trouble]:
    found = [
        troubles.disabled(entry, around.disabled_on_github.get(entry.schedule.repo, ()), now),
        troubles.bad_result(slots, around.blackouts),
        troubles.unplanned(entry, now),
        troubles.overdue(entry, slots, now),
        troubles.stuck(entry, slots, now),
        troubles.held_up(entry, slots, around.blackouts, now),
        troubles.skipped_again(slots),
        troubles.crowded_out(slots, around.blackouts),
    ]
    return [trouble for trouble in found if trouble]


def _doubled(slots: Sequence[Slot], now: datetime) -> list[Slot]:
    lately = takewhile(lambda s: s.rival_url or not s.run_id or now - s.due_at <= RIVAL_GONE_AFTER, slots)
    return [slot for slot in lately if slot.rival_url]
