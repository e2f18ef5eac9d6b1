"""Every schedule's verdict, kept current by reading only what has changed."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.health.model import Outages, read_outages
from fsc_orchestration.health.recent_slots import is_result, merge_evidence, read_evidence
from fsc_orchestration.health.schedule_checks import ScheduleHealth, Surroundings, judge
from fsc_orchestration.ledger import awaited, pauses, slots, stored_schedules, system_state
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.pauses import Pauses
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import LONG_AGO

# Past this, as after long downtime, reading each schedule's newest slots is the shorter way.
_MOST_CHANGES = 10_000
_BACKFILL_NEWS_FOR = timedelta(days=1)


class HealthCache:
    def __init__(self) -> None:
        self.verdicts: dict[Key, ScheduleHealth] = {}
        self.outages, self.pauses = Outages(), Pauses(())
        self.revision, self._refreshed_at = 0, LONG_AGO
        self.failed_backfills: dict[tuple[Key, datetime | None], Slot] = {}
        """The first slot that was seen to fail in each recent backfill, which no verdict counts."""
        self._entries: dict[Key, stored_schedules.StoredSchedule] = {}
        self._evidence: dict[Key, list[Slot]] = {}
        self._catalog_version: int | None = None
        self._pauses_version: object = None
        self._around: Surroundings | None = None
        self._review_at: dict[Key, datetime] = {}

    def refresh(self, db: Connection, now: datetime) -> None:
        try:
            stale = self._read_slots(db)
            around = self._read_surroundings(db, now)
        except BaseException:
            self._catalog_version = self._around = None  # Half of a reading is no base for the next.
            raise
        if around != self._around:
            self._around, stale = around, set(self._entries)
        if now < self._refreshed_at:  # The clock was set back.
            stale = set(self._entries)
        self._refreshed_at = now
        self.failed_backfills = {
            name: slot
            for name, slot in self.failed_backfills.items()
            if now - slot.active_since < _BACKFILL_NEWS_FOR
        }
        stale.update(key for key, at in self._review_at.items() if at <= now)
        if not stale and len(self.verdicts) == len(self._entries):
            return
        judged = {key: judge(self._entries[key], self._evidence[key], around, now) for key in stale}
        # A new mapping, so that one which a caller holds never changes under it.
        self.verdicts = judged if len(judged) == len(self._entries) else self.verdicts | judged
        for key, verdict in judged.items():
            if review_at := _review_at(verdict, around, now):
                self._review_at[key] = review_at
            else:
                self._review_at.pop(key, None)

    def _read_slots(self, db: Connection) -> set[Key]:
        """Bring entries and evidence up to date, and say whose have changed."""
        # Read before the slots are, so that a change in between is read twice, and never missed.
        revision, version = slots.last_revision(db), system_state.schedules_version(db)
        changes = revision - self.revision
        if self._catalog_version is None or not 0 <= changes <= _MOST_CHANGES:
            self._entries, self._evidence, self._catalog_version, changes = {}, {}, None, 0
        stale = set()
        if changes:
            for key, changed in _by_key(slots.changed_since(db, self.revision, _MOST_CHANGES)).items():
                for slot in changed:
                    if slot.is_backfill and is_result(slot) and slot.state is not State.SUCCEEDED:
                        self.failed_backfills.setdefault((key, slot.asked_at), slot)
                if entry := stored_schedules.entry(db, key):
                    known = self._kept_evidence(entry) or read_evidence(
                        db, entry.schedule, self._evidence.get(key, ())
                    )
                    self._entries[key] = entry
                    self._evidence[key] = merge_evidence(entry.schedule, known, changed)
                    stale.add(key)
        if version != self._catalog_version:
            self._read_catalog(db)
            stale = set(self._entries)
        self.revision, self._catalog_version = revision, version
        return stale

    def _read_catalog(self, db: Connection) -> None:
        entries, open_slots = stored_schedules.entries(db), _by_key(slots.in_states(db))
        self._evidence = {
            key: read_evidence(db, entry.schedule, open_slots[key]) for key, entry in entries.items()
        }
        self._entries, self._review_at = entries, {}

    def _kept_evidence(self, entry: stored_schedules.StoredSchedule) -> list[Slot]:
        """Give the slots read so far, unless the schedule was edited and may need others."""
        known = self._entries.get(entry.key)
        return self._evidence[entry.key] if known and known.schedule == entry.schedule else []

    def _read_surroundings(self, db: Connection, now: datetime) -> Surroundings:
        if (version := (pauses.last_change(db), self._catalog_version)) != self._pauses_version:
            self.pauses, self._pauses_version = pauses.read(db), version
        self.outages = read_outages(db, {key.repo for key in self._entries}, now)
        return Surroundings(self.pauses, system_state.disabled_workflows(db), self.outages, awaited.read(db))


def _review_at(verdict: ScheduleHealth, around: Surroundings, now: datetime) -> datetime | None:
    """Give the time at which to judge a schedule again, even if nothing in the ledger changes."""
    if verdict.is_on and (verdict.doubled or any(slot.is_open for slot in verdict.recent)):
        return now
    times = [verdict.switch.until, verdict.next_due_at, around.known_pauses.next_start(now, verdict.key)]
    times += [each.expected_by for each in around.awaited.get(verdict.key, ()) if each.expected_by >= now]
    return min(filter(None, times), default=None)


def _by_key(found: Iterable[Slot]) -> dict[Key, list[Slot]]:
    grouped = defaultdict(list)
    for slot in found:
        grouped[slot.key].append(slot)
    return grouped
