"""Getting ready for a burst while there is time: connections, tokens and default branches."""

from concurrent.futures import Executor
from datetime import datetime
from itertools import cycle, islice

from fsc_orchestration.github.client import GitHub
from fsc_orchestration.ledger import catalog, pauses
from fsc_orchestration.ledger.database import Ledger


def warm(ledger: Ledger, github: GitHub, pool: Executor, due_at: datetime, *, connections: int) -> None:
    """Start the requests and return. Their failures can wait for the dispatch itself."""
    session = github.session
    with ledger.read() as db:
        known_pauses = pauses.read(db)
        due = [e.schedule for e in catalog.due(db, due_at) if known_pauses.position(e.key, due_at).is_on]
    due = [schedule for schedule in due if not all(row.dbt for row in schedule.triggers)]
    due = [schedule for schedule in due if session.clock() >= session.status(schedule.repo).serial_until]
    repos = dict.fromkeys(schedule.repo for schedule in due)
    for repo in islice(cycle(repos), min(len(due), connections)):
        pool.submit(github.ping, repo)
    for repo in {schedule.repo for schedule in due if not all(row.ref for row in schedule.triggers)}:
        pool.submit(github.default_branch, repo, refresh=True)
