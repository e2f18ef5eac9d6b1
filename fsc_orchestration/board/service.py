"""The board's view of the running service, and what one request knows of it."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from threading import Lock, Thread
from zoneinfo import ZoneInfo

from msgspec import Struct
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import GitHub, connect_if_possible
from fsc_orchestration.health.cache import HealthCache
from fsc_orchestration.health.model_checks import ModelCache
from fsc_orchestration.health.model_state import RANK, UNHEALTHY, ModelFacts, ModelHealth, ModelState
from fsc_orchestration.health.report import Report, report
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.pauses import Pauses
from fsc_orchestration.times import utc_now

_READ_AHEAD_SECONDS = 300
# Judging more would slow a page, so they are judged after it has been sent.
_MOST_TABLES_TO_WAIT_FOR = 2_000


class NotFoundError(UserError):
    pass


class Tables(Struct, frozen=True):
    at: datetime
    facts: ModelFacts
    ordered: list[ModelHealth]
    """Worst first."""
    by_repo: dict[str, list[ModelHealth]]
    counts: Counter[ModelState]

    @property
    def unhealthy(self) -> int:
        return sum(self.counts[state] for state in UNHEALTHY)


class Visit(Struct, frozen=True, kw_only=True):
    request: Request
    fields: ImmutableMultiDict[str, str]
    """The form that was posted, or else the query."""
    zone: ZoneInfo
    config: Config
    ledger: Ledger
    state: Report
    pauses: Pauses
    tables: Tables
    clock: Callable[[], datetime]
    github: Callable[[], GitHub | None]
    """Only for reading a workflow file that no checkout has."""

    @property
    def now(self) -> datetime:
        return self.state.at

    def field(self, name: str) -> str:
        return self.fields.get(name, "").strip()


class Page(Struct, frozen=True):
    template: str
    values: dict[str, object]
    status: int = 200


class Service:
    """Keeps every verdict between requests, so that a page reads only what has changed since the last.

    The ledger is opened when it is first needed, and again the next time if that fails.
    """

    def __init__(
        self,
        open_service: Callable[[], tuple[Config, Ledger]],
        clock: Callable[[], datetime] = utc_now,
        connect: Callable[[Config], GitHub | None] = connect_if_possible,
    ) -> None:
        self._github = cache(lambda: connect(self._open()[0]))
        self._open, self.clock = cache(open_service), clock
        self._health, self._health_lock = HealthCache(), Lock()
        self._models, self._models_lock = ModelCache(), Lock()
        self._tables: Tables | None = None

    def visit(self, request: Request, fields: ImmutableMultiDict[str, str], zone: ZoneInfo) -> Visit:
        state, pauses = self._judge_schedules()
        config, ledger = self._open()
        tables = self._tables
        if tables is None or len(tables.ordered) <= _MOST_TABLES_TO_WAIT_FOR:
            tables = self._judge_tables()
        return Visit(
            request=request,
            fields=fields,
            zone=zone,
            config=config,
            ledger=ledger,
            state=state,
            pauses=pauses,
            tables=tables,
            clock=self.clock,
            github=self._github,
        )

    def catch_up_on_tables(self) -> None:
        if not self._models_lock.locked():
            with suppress(UserError):  # The next page will say what is wrong.
                self._judge_tables()

    def keep_current(self) -> None:
        """Read ahead from now on. Whoever comes after a quiet night would otherwise wait for all of it."""

        def read_ahead() -> None:
            while True:
                with suppress(UserError):
                    self._judge_schedules()
                    self._judge_tables()
                time.sleep(_READ_AHEAD_SECONDS)

        Thread(target=read_ahead, daemon=True).start()

    def _judge_schedules(self) -> tuple[Report, Pauses]:
        with self._health_lock, self._open()[1].read() as db:
            return report(db, self.clock(), self._health), self._health.pauses

    def _judge_tables(self) -> Tables:
        with self._models_lock, self._open()[1].read() as db:
            if self._models.refresh(db, now := self.clock()) or self._tables is None:
                found = self._models.health.values()
                ordered = sorted(found, key=lambda each: (RANK[each.state], each.model.relation))
                by_repo = defaultdict(list)
                for each in ordered:
                    by_repo[each.model.repo].append(each)
                counts = Counter(each.state for each in ordered)
                self._tables = Tables(now, self._models.facts, ordered, dict(by_repo), counts)
            return self._tables
