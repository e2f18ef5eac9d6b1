"""What no schedule's health shows: pauses, vanished rows, other schedulers and failed backfills."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta

from fsc_orchestration.health.model import Condition, Finding
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.pauses import (
    START_VARIABLE,
    UI,
    Action,
    PauseChange,
    Pauses,
    Switch,
    is_from_dagster,
)
from fsc_orchestration.ledger.stored_schedules import RemovedRow
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import format_instant

FORGOTTEN_AFTER = timedelta(days=1)
_NEWS_FOR = timedelta(hours=1)
_ONE_NOTICE_WITHIN = timedelta(minutes=5)
_LONGEST_NOTE = 500


def duplicate_findings(verdicts: Iterable[ScheduleHealth]) -> Iterator[Finding]:
    doubled = [slot for verdict in verdicts for slot in verdict.doubled]
    if doubled:
        runs = listed([f"{slot.key}: {slot.duplicate_run_url}" for slot in doubled], "\n")
        yield Finding(
            subject="rival",
            kind="rival",
            since=min(slot.due_at for slot in doubled),
            title="Another scheduler is starting the same workflows",
            detail="They run twice. Suspend the Snowflake task that a deploy may have re-armed, or take the"
            f" cron out of the workflow file. Runs that were not ours:\n{runs}",
            should_alert=len(doubled) > 1,  # One may be a person who happened to start it on the minute.
        )


def backfill_findings(failed: Iterable[Slot]) -> Iterator[Finding]:
    for slot in failed:
        yield Finding(
            subject=f"backfill {slot.key} {slot.asked_at}",
            kind=Event.NOTICE,
            since=slot.active_since,
            title=f"A backfill of {slot.key} has a slot that did not succeed",
            detail=f"It was due at {format_instant(slot.due_at)}. {slot.reason} {slot.run_url or ''}".rstrip()
            + "\nThis is the backfill's only notice. Ask for it again to run just the slots that failed.",
            repo=slot.repo,
        )


def pause_findings(verdicts: Iterable[ScheduleHealth], now: datetime) -> Iterator[Finding]:
    forgotten: dict[Switch, list[ScheduleHealth]] = defaultdict(list)
    for verdict in verdicts:
        if verdict.condition is Condition.PAUSED:
            pause = verdict.switch
            if not pause.until and now - pause.made_at >= FORGOTTEN_AFTER:
                forgotten[pause].append(verdict)
    for pause, paused in forgotten.items():
        keys = sorted(verdict.key for verdict in paused)
        repos = {key.repo for key in keys}
        owners = {verdict.entry.schedule.policy.owner for verdict in paused}
        yield Finding(
            subject=f"pause {pause.scope} {pause.made_at.isoformat()}",
            kind=Event.NOTICE,
            since=pause.made_at,
            title=f"{keys[0]} is still paused"
            if len(keys) == 1
            else f"{len(keys)} schedules are still paused",
            detail=f"{shorten(str(pause), _LONGEST_NOTE)}\nIt has no end, and this is its only reminder."
            f" `fsc resume` ends it.\nPaused: {listed([str(key) for key in keys])}",
            repo=repos.pop() if len(repos) == 1 else None,
            owner=owners.pop() if len(owners) == 1 else None,
        )


def vanished_findings(removed: Iterable[RemovedRow], pauses: Pauses, now: datetime) -> Iterator[Finding]:
    by_repo: dict[str, list[RemovedRow]] = defaultdict(list)
    for row in removed:
        if row.with_most_rows and all(pauses.position(row.key, at).is_on for at in (row.removed_at, now)):
            by_repo[row.repo].append(row)
    for repo, rows in by_repo.items():
        names = listed(sorted({row.workflow for row in rows}))
        yield Finding(
            subject=f"vanished {repo}",
            kind="vanished",
            since=min(row.removed_at for row in rows),
            title=f"{count_of(len(rows), 'row')} vanished from the schedules of {repo}",
            detail=f"These no longer run: {names}.\nPut them back, and their slots are caught up as far as"
            " max_late allows. If they were meant to go, this ends by itself at"
            f" {format_instant(max(row.expires_at for row in rows))}.",
            repo=repo,
        )


def switched_off_findings(
    verdicts: Collection[ScheduleHealth], pauses: Pauses, now: datetime
) -> Iterator[Finding]:
    last = pauses.defaults[-1] if pauses.defaults else None
    should_alert = last and last.action is Action.UNDO_START_ALL and now - last.made_at < _NEWS_FOR
    if (
        last
        and should_alert
        and (off := [str(each.key) for each in verdicts if each.condition is Condition.OFF])
    ):
        yield Finding(
            subject=f"switched off {last.id}",
            kind=Event.NOTICE,
            since=last.made_at,
            title=f"{START_VARIABLE}=false has switched off {count_of(len(off), 'schedule')}",
            detail=f"A scheduler was started with it at {format_instant(last.made_at)}. If that was"
            f" not meant, stop that scheduler, and run with {START_VARIABLE}=true."
            f"\nOff: {listed(sorted(off))}",
        )


def switched_on_findings(
    verdicts: Collection[ScheduleHealth], pauses: Pauses, now: datetime
) -> Iterator[Finding]:
    """In a fleet that is being cut over repo by repo, the others still have their old scheduler."""
    last = pauses.defaults[-1] if pauses.defaults else None
    if not last or last.action is not Action.START_ALL or now - last.made_at >= _NEWS_FOR:
        return
    before = last.made_at - timedelta.resolution
    started = [each for each in verdicts if not pauses.is_started(each.key, before)]
    if len(started) < len(verdicts) and (on := sorted(str(each.key) for each in started if each.is_on)):
        yield Finding(
            subject=f"switched on {last.id}",
            kind=Event.NOTICE,
            since=last.made_at,
            title=f"{START_VARIABLE}=true has started {count_of(len(on), 'schedule')}",
            detail=f"A scheduler was started with it at {format_instant(last.made_at)}. If that was"
            f" not meant, stop that scheduler, and run with {START_VARIABLE}=false.\nStarted: {listed(on)}",
        )


def overridden_findings(pauses: Pauses, repos: Collection[str], now: datetime) -> Iterator[Finding]:
    """Dagster's switch does not show a pause's note, so whoever flips it may not have seen one."""
    for pause in pauses.by_id.values():
        together: list[list[PauseChange]] = []
        for lift in (lift for lift in pause.lifts if pause.made.note and is_from_dagster(lift.made_by)):
            if not together or lift.made_at - together[-1][0].made_at > _ONE_NOTICE_WITHIN:
                together.append([])
            together[-1].append(lift)
        for lifts in (lifts for lifts in together if now - lifts[0].made_at < _NEWS_FOR):
            names = [lift.scope for lift in lifts]
            named = sorted({lift.made_by for lift in lifts} - {UI})
            their_repos = {name.rpartition("/")[0] for name in names}
            yield Finding(
                subject=f"overridden {lifts[0].id}",
                kind=Event.NOTICE,
                since=lifts[0].made_at,
                title=f"A pause by {pause.made.made_by} was ended in the Dagster UI",
                detail=f"{shorten(str(pause.switch), _LONGEST_NOTE)}\nSwitched on: {listed(names)}"
                + (f"\nBy: {listed(named)}" if named else ""),
                repo=their_repos.pop() if len(their_repos) == 1 and their_repos <= set(repos) else None,
            )
