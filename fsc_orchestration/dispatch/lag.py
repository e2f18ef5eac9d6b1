"""Finding out whether GitHub's lists are behind. A list that lacks a run we know of proves nothing."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.matching import PATIENCE
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError, Run
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.records import Slot

LONGEST_LAG = timedelta(hours=1)


def witnesses(db: Connection, slot: Slot) -> list[Slot]:
    """Give slots with a known run, sent near this one: its workflow's, its repo's and anyone's."""
    end = slot.active_since + PATIENCE / 2
    found = (slots.last_sent(db, end - LONGEST_LAG, end, *slot.key[:parts]) for parts in (2, 1, 0))
    return list({witness.id: witness for witness in found if witness}.values())


def soonest_listed(github: GitHub, slot: Slot, runs: Sequence[Run], known: Sequence[Slot]) -> datetime | None:
    """Say when the slot's run could show at the soonest, if a witness is not listed yet."""
    now = github.session.clock()
    for witness in known:
        with suppress(GitHubError):  # A witness that was deleted, or cannot be asked, tells nothing.
            is_own = witness.key == slot.key
            listed = runs if is_own else github.runs_back_to(*witness.key, witness.request.file, now)
            if witness.run_id and all(run.id < witness.run_id for run in listed):
                github.run(witness.repo, witness.run_id)
                return now + max(slot.active_since - (witness.sent_at or now), timedelta(0))
    return None
