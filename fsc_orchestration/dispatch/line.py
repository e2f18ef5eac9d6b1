"""Whose turn it is, and how many may go."""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.github.standing import Standing
from fsc_orchestration.ledger.records import Slot

PACE_WINDOW = timedelta(minutes=1)
# GitHub's advice to a client that has met a limit.
SERIAL_GAP = timedelta(seconds=1)


class Line:
    """Slots ready to send: oldest first and, among those due together, repo by repo in turn."""

    def __init__(self, ready: Iterable[Slot] = ()) -> None:
        self._repos: dict[str, deque[Slot]] = {}
        for slot in ready:
            self._repos.setdefault(slot.repo, deque()).append(slot)

    def __bool__(self) -> bool:
        return bool(self._repos)

    def pop(self, in_flight: Counter[str], slow: Collection[str], most_in_flight: int) -> Slot | None:
        """Give the next slot. No repo, and least of all a slow one, may crowd the others out."""
        half = most_in_flight / 2
        held_back = slow if sum(in_flight[repo] for repo in slow) >= half else ()
        repo = min(
            (repo for repo in self._repos if repo not in held_back),
            key=lambda repo: (in_flight[repo] >= half, self._repos[repo][0].due_at, in_flight[repo]),
            default=None,
        )
        if repo is None:
            return None
        slot = self._repos[repo].popleft()
        if not self._repos[repo]:
            del self._repos[repo]
        return slot


def allowance(
    settings: GitHubSettings, standing: Standing, *, in_flight: int, sent: Sequence[datetime], now: datetime
) -> tuple[int, datetime | None]:
    """Say how many dispatches may start now and, if time alone will allow more, when.

    `sent` holds the times of the last minute's dispatches, oldest first.
    """
    if now < standing.blocked_until:
        return 0, standing.blocked_until
    is_serial = now < standing.serial_until
    if is_serial and sent and now < sent[-1] + SERIAL_GAP:
        return 0, sent[-1] + SERIAL_GAP
    room = max(0, (1 if is_serial else settings.max_in_flight) - in_flight)
    pace = settings.dispatches_per_minute
    if pace and len(sent) + room >= pace:
        return max(0, pace - len(sent)), (sent[0] if sent else now) + PACE_WINDOW
    return room, None
