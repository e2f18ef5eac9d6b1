"""The one place that decides whether a schedule is healthy."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.health import troubles
from fsc_orchestration.health.blackouts import Blackouts
from fsc_orchestration.health.conditions import RANK, Condition, Trouble
from fsc_orchestration.health.evidence import STRIP, by_work, is_result, settled_at, works_of
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.ledger.pauses import Pauses, Switch
from fsc_orchestration.ledger.records import Cause, Slot, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import listed, shorten

# GitHub's own cron can double a slot hours after it was due.
RIVAL_GONE_AFTER = timedelta(hours=2)
_LONGEST_ROW_NAME = 100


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
            row = self.row_name(self.trouble.work)
            rows = list(dict.fromkeys(filter(None, (self.row_name(each.work) for each in self.troubles))))
            several = f"{len(rows)} rows are unhealthy: {listed(rows, '; ')}. " if len(rows) > 1 else ""
            return several + (f"Row {row}: " if row else "") + self.trouble.why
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

    def row_name(self, work: str | None) -> str | None:
        """Name a row by what it asks for. None when the workflow's rows all ask for the same."""
        rows = {trigger.work: trigger for trigger in self.entry.schedule.triggers}
        if work is None or len(rows) == 1:
            return None
        row = rows[work]
        asked = [f"{name}={value}" for name, value in row.inputs.items()]
        asked += filter(None, (row.ref and f"ref {row.ref}", row.dbt))
        return shorten(", ".join(asked), _LONGEST_ROW_NAME) or "no inputs"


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
        since_pause = partial(_since_last_pause, key, switch=switch, known_pauses=around.known_pauses)
        counted = since_pause(recent)
        rows = {work: counted if own is recent else since_pause(own) for work, own in _rows(entry, recent)}
        found = _troubles(entry, rows, recent, around, now)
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


def _rows(entry: Entry, recent: Sequence[Slot]) -> list[tuple[str | None, Sequence[Slot]]]:
    """Give each row's work with its slots, and under None the slots that belong to no row."""
    grouped, works = by_work(recent), works_of(entry.schedule)
    # An only row that was edited answers for its past until it has run.
    if len(works) == 1 and (list(grouped) == works or not any(map(is_result, grouped[works[0]]))):
        return [(works[0], recent)]
    rows: list[tuple[str | None, Sequence[Slot]]] = [(work, grouped.pop(work, [])) for work in works]
    # What a row did before it was edited or removed is past mending, and counts no longer.
    strays = {s.id for others in grouped.values() for s in others if s.is_open or s.cause is Cause.MANUAL}
    if strays:  # Nothing will repeat their work, so any success mends them.
        rows.append((None, [s for s in recent if s.id in strays or s.state is State.SUCCEEDED]))
    return rows


def _troubles(
    entry: Entry,
    rows: Mapping[str | None, Sequence[Slot]],
    recent: Sequence[Slot],
    around: Surroundings,
    now: datetime,
) -> list[Trouble]:
    blackouts = around.blackouts.of(entry.schedule.repo)
    disabled = around.disabled_on_github.get(entry.schedule.repo, ())
    found = list(filter(None, (troubles.disabled(entry, disabled, now), troubles.unplanned(entry, now))))
    for work, slots in rows.items():
        bad = troubles.bad_result(slots, blackouts)
        flapping = troubles.flapping(slots) if work is not None else None
        of_row = (
            None if flapping and bad and bad.slot is flapping.slot else bad,
            flapping,
            troubles.overdue(entry, slots, now),
            troubles.stuck(entry, slots, recent, now),
            troubles.held_up(entry, slots, recent, blackouts, now),
            troubles.skipped_again(slots),
            troubles.crowded_out(slots, blackouts),
        )
        found += [replace(trouble, work=work) for trouble in of_row if trouble]
    return sorted(found, key=lambda trouble: RANK[trouble.condition])


def _doubled(slots: Sequence[Slot], now: datetime) -> list[Slot]:
    lately = takewhile(lambda s: s.rival_url or not s.run_id or now - s.due_at <= RIVAL_GONE_AFTER, slots)
    return [slot for slot in lately if slot.rival_url]
