"""The checks that decide whether a schedule is healthy. Slots are always newest first."""

from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby, takewhile

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.config import Overlap
from fsc_orchestration.health.model import ACCESS, GITHUB, PERMISSION, RANK, Condition, Finding, Outages
from fsc_orchestration.health.recent_slots import (
    FLAPPING_WINDOW,
    STEADY,
    STRIP,
    by_work,
    is_result,
    settled_at,
    since_clean_stretch,
    works_of,
)
from fsc_orchestration.ledger.awaited import Awaited
from fsc_orchestration.ledger.model import IN_DOUBT, UNDER_WAY, Cause, Reason, Slot, State
from fsc_orchestration.ledger.pauses import Pauses, Switch, scope_of
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import listed, shorten
from fsc_orchestration.times import format_duration, format_instant

UNPLANNED_AFTER = timedelta(minutes=2)
STUCK_AFTER = timedelta(minutes=30)
# Our own pacing can hold a large burst for some minutes, so a slot that GitHub never saw gets longer.
HELD_BY_GITHUB_AFTER, HELD_AFTER = timedelta(minutes=5), timedelta(minutes=15)
SKIPPED_IN_A_ROW, CROWDED_IN_A_ROW = 3, 5
RELAPSES_TO_FLAP = 3

_ENDINGS = {
    State.FAILED: Condition.FAILED,
    State.CANCELLED: Condition.CANCELLED,
    State.REFUSED: Condition.REFUSED,
    State.TOO_LATE: Condition.MISSED,
    State.LOST: Condition.LOST,
}
_REFUSED_FOR = {401: [GITHUB], 403: [PERMISSION, ACCESS]}
_CROWDED_OUT = (State.OVERLAPPED, State.SUPERSEDED)
_ENDS_OF_A_RUN = (State.SUCCEEDED, State.FAILED, State.CANCELLED)
_UNSENT = (State.WAITING, *IN_DOUBT)

# GitHub's own cron can double a slot hours after it was due.
DUPLICATE_GONE_AFTER = timedelta(hours=2)
_LONGEST_ROW_NAME = 100


def disabled(entry: StoredSchedule, disabled_in_repo: Container[str], now: datetime) -> Finding | None:
    if entry.schedule.workflow not in disabled_in_repo or not entry.schedule.uses_github:
        return None
    why = "Enable the workflow on GitHub, or set enabled to false in its row."
    return Finding(kind=Condition.DISABLED_ON_GITHUB, detail=why, since=now)


def bad_result(slots: Sequence[Slot], outages: Outages) -> Finding | None:
    bad = list(takewhile(lambda slot: slot.state is not State.SUCCEEDED, _results(slots)))
    if not bad:
        return None
    own = [slot for slot in bad if not _has_shared_cause(slot, outages)]
    latest = (own or bad)[0]
    return Finding(
        kind=_ENDINGS[latest.state],
        detail=latest.reason,
        since=settled_at((own or bad)[-1]),
        slot=latest,
        failures=len(own or bad),
        should_alert=bool(own),
    )


def flapping(slots: Sequence[Slot]) -> Finding | None:
    """Find runs that have gone from success to failure three times, with no steady stretch since."""
    if all(slot.state is State.SUCCEEDED for slot in slots):
        return None
    runs = [slot for slot in _results(slots) if slot.state in _ENDS_OF_A_RUN][:FLAPPING_WINDOW]
    streaks = (list(streak) for _, streak in groupby(runs, key=lambda slot: slot.state is State.SUCCEEDED))
    unsteady = list(takewhile(lambda streak: len(streak) < STEADY, streaks))
    relapses = [streak for streak in unsteady if streak[0].state is not State.SUCCEEDED]
    if len(relapses) < RELAPSES_TO_FLAP:
        return None
    failed = [slot for streak in relapses for slot in streak]
    why = (
        f"{len(failed)} of the last {runs.index(failed[-1]) + 1} runs failed, with successes between."
        f" It recovers when {STEADY} in a row succeed."
    )
    since = settled_at(failed[-1])
    return Finding(kind=Condition.FLAPPING, detail=why, since=since, slot=failed[0], failures=len(failed))


def unplanned(entry: StoredSchedule, now: datetime) -> Finding | None:
    due_at = entry.next_due_at
    if due_at is None or now - due_at <= UNPLANNED_AFTER:
        return None
    why = f"It was due at {format_instant(due_at)}, and the scheduler has not taken it up."
    return Finding(kind=Condition.MISSED, detail=why, since=due_at, should_alert=False)


def overdue(entry: StoredSchedule, slots: Sequence[Slot], now: datetime) -> Finding | None:
    for slot in reversed(slots):
        if slot.state in {State.RUNNING, State.RETRYING}:
            # Between attempts, the clock runs from when the retry should have been sent.
            start = (slot.state is State.RETRYING and slot.retry_at) or slot.active_since
            if now - start > (timeout := entry.timeout_of(slot)):
                source = "its timeout" if entry.schedule.policy.timeout else "the default timeout"
                why = (
                    f"The run that began at {format_instant(slot.active_since)} has not ended,"
                    f" and {source} is {format_duration(timeout)}."
                )
                return Finding(kind=Condition.OVERDUE, detail=why, since=start + timeout, slot=slot)
    return None


def stuck(
    entry: StoredSchedule, slots: Sequence[Slot], of_all_rows: Sequence[Slot], now: datetime
) -> Finding | None:
    for slot in reversed(slots):
        if slot.state is not State.QUEUED:
            continue
        # A concurrency group holds a run back until the one before it ends.
        earlier = of_all_rows[of_all_rows.index(slot) + 1 :]
        start = max([slot.active_since, *(other.ended_at for other in earlier if other.ended_at)])
        limit = min(STUCK_AFTER, entry.timeout_of(slot))
        if now - start > limit and not any(other.state is State.RUNNING for other in earlier):
            why = f"The run has been queued since {format_instant(slot.active_since)}, and has not started."
            return Finding(kind=Condition.STUCK, detail=why, since=start + limit, slot=slot)
    return None


def held_up(
    entry: StoredSchedule, slots: Sequence[Slot], of_all_rows: Sequence[Slot], outages: Outages, now: datetime
) -> Finding | None:
    """Find slots that we keep failing to send. One that supersedes another inherits its wait."""
    if not slots or slots[0].state not in _UNSENT:
        return None
    unsent = list(takewhile(lambda s: s.state in (*_UNSENT, State.SUPERSEDED) and not s.run_id, slots))
    resisted = next((slot for slot in unsent if github_resisted(slot)), None)
    ahead = of_all_rows
    if entry.schedule.policy.overlap is Overlap.ALLOW:  # Then it waits only for a row that shares its minute.
        ahead = [other for other in ahead if other.due_at == unsent[-1].due_at]
    if not resisted and any(other.state in UNDER_WAY for other in ahead):
        return None
    free_since = max((other.ended_at for other in ahead if other.ended_at), default=unsent[-1].due_at)
    # A slot that was missed has only been ours to send since we came back.
    starts = [max((s.first_sent_at or now) if s.missed else s.ready_at, free_since) for s in unsent]
    late = [start for start in starts if now - start > (HELD_BY_GITHUB_AFTER if resisted else HELD_AFTER)]
    if not late:
        return None
    slot = resisted or unsent[0]
    why = f"No run could be started since {format_instant(min(late))}. {slot.reason}".strip()
    is_its_own = not all(map(outages.cover, late))
    return Finding(kind=Condition.HELD_UP, detail=why, since=min(late), slot=slot, should_alert=is_its_own)


def never_joined(entry: StoredSchedule, awaited: Sequence[Awaited], now: datetime) -> Iterator[Finding]:
    """Find `a & b` rows that have heard from one workflow, and should have heard from another by now."""
    for row in entry.schedule.triggers if awaited else ():
        if late := [each for each in awaited if each.join_name == row.join_name and each.expected_by < now]:
            why = (
                f"It runs after {row.after_text}, and has waited since {format_instant(late[0].since)}"
                f" for a success of {listed([each.upstream for each in late], ' and ')}."
            )
            since = min(each.expected_by for each in late)
            yield Finding(kind=Condition.UPSTREAM_MISSING, detail=why, since=since, work=row.work)


def github_resisted(slot: Slot) -> bool:
    """Whether GitHub gave no clear answer to the slot's dispatch, or told us to wait."""
    return bool(slot.unclear_replies or slot.resend_at)


def skipped_again(slots: Sequence[Slot]) -> Finding | None:
    ran = (slot for slot in slots if slot.state is State.SKIPPED or is_result(slot))
    skipped = list(takewhile(lambda slot: slot.state is State.SKIPPED, ran))
    return _passed_over(skipped) if len(skipped) >= SKIPPED_IN_A_ROW else None


def crowded_out(slots: Sequence[Slot], outages: Outages) -> Finding | None:
    decided = (slot for slot in slots if slot.state is not State.WAITING and not slot.missed)
    for is_crowded, group in groupby(decided, key=lambda slot: slot.state in _CROWDED_OUT):
        streak = list(group)
        # It takes two runs in a row to mend, or a slow workflow would recover and relapse with every run.
        if not is_crowded and len(streak) > 1:
            return None
        if is_crowded:
            streak = [slot for slot in streak if not outages.cover(slot.due_at)]
            if len(streak) >= CROWDED_IN_A_ROW:
                return _passed_over(streak)
    return None


def lost_to_its_group(slots: Sequence[Slot]) -> Finding | None:
    """Find a row whose concurrency group cancels a third of its runs, with no long clean stretch since."""
    ended = since_clean_stretch([slot for slot in slots if slot.run_id and not slot.is_open])
    lost = [slot for slot in ended if slot.reason_code is Reason.CONCURRENCY_GROUP]
    if len(lost) < max(CROWDED_IN_A_ROW, len(ended) / 3):
        return None
    why = (
        f"Its concurrency group cancelled {len(lost)} of the last {len(ended)} runs."
        " Run it less often, or set overlap to skip or wait."
    )
    return Finding(kind=Condition.SKIPPED, detail=why, since=lost[-1].due_at, slot=lost[0])


def _results(slots: Sequence[Slot]) -> list[Slot]:
    """Give the slots that have a result, last to end first. Overlapping runs can end in any order."""
    return sorted(filter(is_result, slots), key=settled_at, reverse=True)


def _passed_over(streak: Sequence[Slot]) -> Finding:
    why = f"{len(streak)} slots in a row did no work. {streak[0].reason}"
    return Finding(kind=Condition.SKIPPED, detail=why, since=streak[-1].due_at, slot=streak[0])


def _has_shared_cause(slot: Slot, outages: Outages) -> bool:
    match slot.state:
        case State.REFUSED:
            return outages.cover(slot.active_since, _REFUSED_FOR.get(slot.http_status or 0, []))
        case State.FAILED:
            return slot.diagnosis is not None and slot.diagnosis.billing
        case State.TOO_LATE:
            return slot.missed or outages.cover(slot.due_at)
        case State.LOST:
            return slot.run_id is None and outages.cover(slot.due_at)
    return False


class ScheduleHealth(Struct, frozen=True, kw_only=True):
    key: Key
    entry: StoredSchedule
    switch: Switch
    condition: Condition
    findings: Sequence[Finding] = ()
    """Worst first."""
    recent: Sequence[Slot] = ()
    """The slots that it was judged by, newest first."""
    doubled: Sequence[Slot] = ()
    """The recent slots that another scheduler fired too."""
    awaited: Sequence[Awaited] = ()
    """What its `a & b` rows have yet to hear from, having heard from another."""

    @property
    def worst(self) -> Finding | None:
        return self.findings[0] if self.findings else None

    @property
    def healthy(self) -> bool:
        return not self.findings

    @property
    def is_on(self) -> bool:
        return self.entry.schedule.enabled and self.switch.is_on

    @property
    def detail(self) -> str:
        if self.worst:
            row = self.row_name(self.worst.work)
            rows = list(dict.fromkeys(filter(None, (self.row_name(each.work) for each in self.findings))))
            several = f"{len(rows)} rows are unhealthy: {listed(rows, '; ')}. " if len(rows) > 1 else ""
            return several + (f"Row {row}: " if row else "") + self.worst.detail
        if self.condition is Condition.DISABLED:
            return "Its row has enabled set to false."
        if self.is_on and self.awaited:
            return f"Waiting for a success of {listed([each.upstream for each in self.awaited], ' and ')}."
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
    outages: Outages
    awaited: dict[Key, list[Awaited]] = {}


def judge(
    entry: StoredSchedule, recent: Sequence[Slot], around: Surroundings, now: datetime
) -> ScheduleHealth:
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
        whole = dict(_rows(entry, recent))
        rows = {work: counted if own is recent else since_pause(own) for work, own in whole.items()}
        found = [*_findings(entry, rows, recent, around, now), *_unmended(key, rows, whole, around)]
        found.sort(key=lambda finding: RANK[finding.kind])
        condition = Condition.OK if any(map(is_result, recent)) else Condition.NEW
        doubled = _doubled(counted, now)
    return ScheduleHealth(
        key=key,
        entry=entry,
        switch=switch,
        condition=Condition(found[0].kind) if found else condition,
        findings=found,
        recent=recent,
        doubled=doubled,
        awaited=around.awaited.get(key, ()),
    )


def _since_last_pause(key: Key, recent: Sequence[Slot], switch: Switch, known_pauses: Pauses) -> list[Slot]:
    """People pause a workflow to mend it, so streaks of failures and skips start afresh after one."""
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


def _rows(entry: StoredSchedule, recent: Sequence[Slot]) -> list[tuple[str | None, Sequence[Slot]]]:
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


def _findings(
    entry: StoredSchedule,
    rows: Mapping[str | None, Sequence[Slot]],
    recent: Sequence[Slot],
    around: Surroundings,
    now: datetime,
) -> list[Finding]:
    outages = around.outages.of(entry.schedule.repo)
    disabled_here = around.disabled_on_github.get(entry.schedule.repo, ())
    found = list(filter(None, (disabled(entry, disabled_here, now), unplanned(entry, now))))
    found += never_joined(entry, around.awaited.get(entry.key, ()), now)
    for work, slots in rows.items():
        bad = bad_result(slots, outages)
        unsteady = flapping(slots) if work is not None else None
        of_row = (
            None if unsteady and bad and bad.slot is unsteady.slot else bad,
            unsteady,
            overdue(entry, slots, now),
            stuck(entry, slots, recent, now),
            held_up(entry, slots, recent, outages, now),
            skipped_again(slots),
            crowded_out(slots, outages) or lost_to_its_group(slots),
        )
        found += [replace(finding, work=work) for finding in of_row if finding]
    return found


def _unmended(
    key: Key,
    since_pause: Mapping[str | None, Sequence[Slot]],
    whole: Mapping[str | None, Sequence[Slot]],
    around: Surroundings,
) -> Iterator[Finding]:
    """Find rows that failed before a pause and have not run since. Whoever paused just this one knows."""
    for work, slots in since_pause.items():
        bad = None if any(map(is_result, slots)) else bad_result(whole[work], around.outages.of(key.repo))
        if bad:
            own = (p.made for p in around.known_pauses.by_id.values() if p.made.scope == scope_of(key))
            is_known = any(pause.made_at >= bad.since for pause in own)
            yield replace(bad, work=work, should_alert=bad.should_alert and not is_known)


def _doubled(slots: Sequence[Slot], now: datetime) -> list[Slot]:
    lately = takewhile(
        lambda s: s.duplicate_run_url or not s.run_id or now - s.due_at <= DUPLICATE_GONE_AFTER, slots
    )
    return [slot for slot in lately if slot.duplicate_run_url]
