"""Detecting that GitHub's run lists lag: if they lack a run that we know of, they may lack others."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.matching import LONGEST_LAG, PATIENCE
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError, NotSentError, Run
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.records import Slot


def witnesses(db: Connection, slot: Slot) -> list[Slot]:
    """Give slots with a known run, sent near this one: its workflow's, its repo's and anyone's."""
    end = slot.active_since + PATIENCE / 2
    found = (slots.last_sent(db, end - LONGEST_LAG, end, *slot.key[:parts]) for parts in (2, 1, 0))
    return list({witness.id: witness for witness in found if witness}.values())


def soonest_listed(github: GitHub, slot: Slot, runs: Sequence[Run], known: Sequence[Slot]) -> datetime | None:
    """Say when the slot's run could show at the soonest, if a witness is not listed yet.

    Raises NotSentError when GitHub cannot be asked just now.
    """
    now = github.session.clock()
    for witness in known:
        listed = runs if witness.key == slot.key else _runs_of(github, witness, now)
        if listed is None or not witness.run_id or any(run.id >= witness.run_id for run in listed):
            continue
        if not _is_deleted(github, witness.repo, witness.run_id):
            return now + max(slot.active_since - (witness.sent_at or now), timedelta(0))
    return None


def _runs_of(github: GitHub, witness: Slot, now: datetime) -> Sequence[Run] | None:
    try:
        return github.runs_back_to(*witness.key, witness.request.file, now)
    except NotSentError:
        raise
    except GitHubError:
        return None  # Another workflow's trouble must not hold this one for a day.


def _is_deleted(github: GitHub, repo: str, run_id: int) -> bool:
    try:
        github.run(repo, run_id)
    except GitHubError as error:
        return error.is_gone  # Lists lag most when GitHub is unwell, so any other error clears nothing.
    return False
