"""How often to poll each repo: as often as is useful, within what GitHub allows a credential in a minute."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from enum import IntEnum, auto

from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.runs.retry_and_cancel import wants_command
from fsc_orchestration.schedules.model import Key

# GitHub allows 900 points a minute, and may count a 304. We keep to half, less what reading logs takes.
MOST_REQUESTS_A_MINUTE = 420
KEPT_FOR_AWAITED = 20
_POLLS_A_MINUTE, _MOST_FOR_AWAITED = 340, 200
FASTEST, _ENOUGH_FOR_AN_ALERT = timedelta(seconds=2), timedelta(seconds=6)
WHEN_LATELY_BUSY, WHEN_IDLE = timedelta(minutes=1), timedelta(minutes=5)
_NEAR_ITS_END = 0.8
_MINUTE = timedelta(minutes=1)


class Need(IntEnum):
    """How much a repo needs its next poll, most first."""

    AWAITED = auto()
    NEAR_END = auto()
    RUNNING = auto()
    LATELY_BUSY = auto()
    IDLE = auto()


def need_of(
    open_slots: Sequence[Slot], upstream: Collection[Key], usual: Mapping[int, timedelta], now: datetime
) -> Need:
    """`upstream` holds the workflows that `after` rows name, and `usual` each slot's expected duration."""
    sent = [slot for slot in open_slots if slot.state is not State.WAITING]
    if not sent:
        return Need.IDLE
    awaited = {slot.key for slot in open_slots if slot.state is State.WAITING}
    if any(
        s.key in awaited or s.key in upstream or s.state is State.UNCLEAR or wants_command(s, now)
        for s in sent
    ):
        return Need.AWAITED
    is_near = (now - s.active_since >= usual[s.id] * _NEAR_ITS_END for s in sent if s.id in usual)
    return Need.NEAR_END if any(is_near) else Need.RUNNING


def poll_intervals(repos: Counter[Need], share_left: float) -> dict[Need, timedelta]:
    """Share out one credential's polls. `share_left` is of its hourly budget, and slows them when low."""
    rates = dict.fromkeys((Need.AWAITED, Need.NEAR_END, Need.RUNNING), 0.0)
    left = float(_POLLS_A_MINUTE)

    def speed_up(needs: Sequence[Need], to: timedelta, spending: float) -> None:
        nonlocal left
        count = sum(repos[need] for need in needs)
        gain = min(_MINUTE / to - rates[needs[0]], spending / max(count, 1))
        rates.update({need: rates[need] + gain for need in needs})
        left = max(left - gain * count, 0)

    # When most repos are awaited, those must not end up slower than the rest.
    share = repos[Need.AWAITED] / (sum(repos[need] for need in rates) + 1)
    speed_up([Need.AWAITED], FASTEST, max(_MOST_FOR_AWAITED, left * share))
    speed_up([Need.NEAR_END, Need.RUNNING], max(_ENOUGH_FOR_AN_ALERT, _MINUTE / rates[Need.AWAITED]), left)
    for need in rates:
        speed_up([need], FASTEST, left)
    intervals = {need: _MINUTE / rate for need, rate in rates.items()}
    intervals |= {Need.LATELY_BUSY: WHEN_LATELY_BUSY, Need.IDLE: WHEN_IDLE}
    if share_left > 0.4:
        return intervals
    slowest = timedelta(seconds=30 if share_left > 0.2 else 90)
    return {need: max(interval * 4, slowest) for need, interval in intervals.items()}
