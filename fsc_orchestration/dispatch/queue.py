"""The order in which ready slots are sent, and how many may go at a time."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.github.rate_limit import ApiStatus
from fsc_orchestration.ledger.model import Cause, Slot
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import LONG_AGO

PACE_WINDOW = timedelta(minutes=1)
# GitHub's advice to a client that has met a limit.
SERIAL_GAP = timedelta(seconds=1)
_GOES_FIRST = {Cause.MANUAL: -1, Cause.BACKFILL: 1}


class SendQueue:
    """Slots that are ready to send. The workflow whose last dispatch is the oldest goes first.

    Going by due time would not do. When more come due than may be sent, a newer slot replaces each one
    that was left over, and the same workflows would win every minute.
    """

    def __init__(
        self, ready: Iterable[Slot] = (), last_sent: Mapping[Key, tuple[datetime, int]] = {}
    ) -> None:
        self._last_sent = last_sent
        self._repos: dict[str, deque[Slot]] = {}
        for slot in sorted(ready, key=self._rank):
            self._repos.setdefault(slot.repo, deque()).append(slot)

    def __bool__(self) -> bool:
        return bool(self._repos)

    @property
    def repos(self) -> Collection[str]:
        return self._repos.keys()

    @property
    def slots(self) -> list[Slot]:
        return [slot for own in self._repos.values() for slot in own]

    def pop(
        self,
        in_flight: Counter[str],
        slow: Collection[str],
        most_in_flight: int,
        has_room: Callable[[str], bool] = lambda repo: True,
    ) -> Slot | None:
        """Give the next slot. No repo, and least of all a slow one, may crowd the others out."""
        half = most_in_flight / 2
        held_back = slow if sum(in_flight[repo] for repo in slow) >= half else ()
        repo = min(
            (repo for repo in self._repos if repo not in held_back and has_room(repo)),
            key=lambda repo: (in_flight[repo] >= half, self._rank(self._repos[repo][0]), in_flight[repo]),
            default=None,
        )
        if repo is None:
            return None
        slot = self._repos[repo].popleft()
        if not self._repos[repo]:
            del self._repos[repo]
        return slot

    def _rank(self, slot: Slot) -> tuple[int, tuple[datetime, int], datetime]:
        return _GOES_FIRST.get(slot.cause, 0), self._last_sent.get(slot.key, (LONG_AGO, 0)), slot.due_at


def allowance(
    settings: GitHubSettings, status: ApiStatus, *, in_flight: int, sent: Sequence[datetime], now: datetime
) -> tuple[int, datetime | None]:
    """Say how many dispatches one credential may start now and, if time alone will allow more, when.

    `sent` holds the times of the last minute's dispatches, oldest first.
    """
    if now < status.blocked_until:
        return 0, status.blocked_until
    is_serial = now < status.serial_until
    if is_serial and sent and now < sent[-1] + SERIAL_GAP:
        return 0, sent[-1] + SERIAL_GAP
    room = max(0, (1 if is_serial else settings.max_in_flight) - in_flight)
    pace = settings.dispatches_per_minute
    if pace and len(sent) + room >= pace:
        return max(0, pace - len(sent)), (sent[0] if sent else now) + PACE_WINDOW
    return room, None
