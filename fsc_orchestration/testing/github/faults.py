"""Faults that a test can inject: errors, dropped connections, hangs and rate limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from random import Random
from typing import Literal

from fsc_orchestration.testing.github.model import Refusal, Reply

Target = Literal["dispatch", "read", "any"]

_SECONDARY_LIMIT = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


class Fault(StrEnum):
    """`_BEFORE` strikes before the request takes effect. `_AFTER` leaves its run behind."""

    ERROR_BEFORE = auto()
    ERROR_AFTER = auto()
    DROP_BEFORE = auto()
    DROP_AFTER = auto()
    HANG_BEFORE = auto()
    HANG_AFTER = auto()
    UNAVAILABLE = auto()
    LIMIT_403 = auto()
    LIMIT_429 = auto()
    LIMIT_403_NO_RETRY_AFTER = auto()
    LIMIT_429_NO_RETRY_AFTER = auto()
    NO_DETAILS = auto()
    SLOW = auto()


_DEFAULT_SECONDS = {Fault.HANG_BEFORE: 120, Fault.HANG_AFTER: 120, Fault.LIMIT_403: 60, Fault.LIMIT_429: 60}
_TAKE_EFFECT = {Fault.ERROR_AFTER, Fault.DROP_AFTER, Fault.HANG_AFTER}


@dataclass(slots=True)
class Injection:
    fault: Fault
    times: int | None = 1
    repo_id: int | None = None
    on: Target = "any"
    seconds: float | None = None

    def spoil(self, answer: Callable[[], Reply]) -> Reply:
        """Give the faulty reply, calling `answer` only when the request is to take effect."""
        seconds = _DEFAULT_SECONDS.get(self.fault, 2) if self.seconds is None else self.seconds
        if self.fault in _TAKE_EFFECT:
            answer()
        match self.fault:
            case Fault.ERROR_BEFORE | Fault.ERROR_AFTER:
                message = "Failed to run workflow dispatch" if self.on == "dispatch" else "Server Error"
                return Refusal(500, message).reply
            case Fault.DROP_BEFORE | Fault.DROP_AFTER:
                return Reply(0, drop=True)
            case Fault.HANG_BEFORE | Fault.HANG_AFTER:
                return Reply(0, delay=seconds, drop=True)
            case Fault.UNAVAILABLE:
                return Refusal(503, "No server is currently available to service your request.").reply
            case Fault.LIMIT_403 | Fault.LIMIT_429:
                status = 403 if self.fault is Fault.LIMIT_403 else 429
                return Refusal(status, _SECONDARY_LIMIT, {"retry-after": str(round(seconds))}).reply
            case Fault.LIMIT_403_NO_RETRY_AFTER:
                return Refusal(403, _SECONDARY_LIMIT).reply
            case Fault.LIMIT_429_NO_RETRY_AFTER:
                return Refusal(429, _SECONDARY_LIMIT).reply
            case Fault.NO_DETAILS:
                reply = answer()
                return Reply(204) if b'{"workflow_run_id"' in reply.body else reply
            case Fault.SLOW:
                reply = answer()
                reply.delay = seconds
                return reply


@dataclass(frozen=True, slots=True)
class Chaos:
    random: Random
    rate: float
    on: Target
    faults: Sequence[Fault]


class Faults:
    def __init__(self) -> None:
        self.injections: list[Injection] = []
        self.chaos: Chaos | None = None

    def draw(self, kind: Target, repo_id: int | None) -> Injection | None:
        """Take the fault, if any, that strikes this request: the oldest injected, else a random one."""
        for position, injection in enumerate(self.injections):
            if injection.on in (kind, "any") and injection.repo_id in (None, repo_id):
                if injection.times == 1:
                    del self.injections[position]
                elif injection.times is not None:
                    injection.times -= 1
                return injection
        chaos = self.chaos
        if chaos and chaos.on in (kind, "any") and chaos.random.random() < chaos.rate:
            return Injection(chaos.random.choice(chaos.faults), on=kind)
        return None
