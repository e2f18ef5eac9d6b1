"""Changes that stop or start schedules without anybody's run failing, and that must not go unsaid."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta

from fsc_orchestration.health.conditions import Condition
from fsc_orchestration.health.findings import Finding
from fsc_orchestration.health.verdicts import ScheduleHealth
from fsc_orchestration.ledger.catalog import RemovedRow
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.pauses import START_VARIABLE, UI, Action, PauseChange, Pauses
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import format_instant

_NEWS_FOR = timedelta(hours=1)
_ONE_NOTICE_WITHIN = timedelta(minutes=5)
_LONGEST_NOTE = 500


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
    is_news = last and last.action is Action.UNDO_START_ALL and now - last.made_at < _NEWS_FOR
    if last and is_news and (off := [str(each.key) for each in verdicts if each.condition is Condition.OFF]):
        yield Finding(
            subject=f"switched off {last.id}",
            kind=Event.NOTICE,
            since=last.made_at,
            title=f"{START_VARIABLE}=false has switched off {count_of(len(off), 'schedule')}",
            detail=f"A scheduler was started with it at {format_instant(last.made_at)}. If that was"
            f" not meant, stop that scheduler, and run with {START_VARIABLE}=true."
            f"\nOff: {listed(sorted(off))}",
        )


def overridden_findings(pauses: Pauses, repos: Collection[str], now: datetime) -> Iterator[Finding]:
    """Dagster's switch does not show a pause's note, so whoever flips it may not have seen one."""
    for pause in pauses.by_id.values():
        together: list[list[PauseChange]] = []
        for lift in (lift for lift in pause.lifts if pause.made.note and lift.made_by == UI):
            if not together or lift.made_at - together[-1][0].made_at > _ONE_NOTICE_WITHIN:
                together.append([])
            together[-1].append(lift)
        for lifts in (lifts for lifts in together if now - lifts[0].made_at < _NEWS_FOR):
            names = [lift.scope for lift in lifts]
            their_repos = {name.rpartition("/")[0] for name in names}
            yield Finding(
                subject=f"overridden {lifts[0].id}",
                kind=Event.NOTICE,
                since=lifts[0].made_at,
                title=f"A pause by {pause.made.made_by} was ended in the Dagster UI",
                detail=f"{shorten(str(pause.switch), _LONGEST_NOTE)}\nSwitched on: {listed(names)}",
                repo=their_repos.pop() if len(their_repos) == 1 and their_repos <= set(repos) else None,
            )
