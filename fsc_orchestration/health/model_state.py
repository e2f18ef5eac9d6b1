"""Each model's state, as a pure function of the ledger's facts and the time. Screens and alerts share it."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.health.build_times import GRACE, BuildTimes
from fsc_orchestration.ledger import models, node_results, pauses, stored_schedules
from fsc_orchestration.ledger.models import Builder, Model, RunLog
from fsc_orchestration.ledger.node_results import SOURCE_FRESHNESS, NodeResult, Status
from fsc_orchestration.ledger.pauses import Pauses
from fsc_orchestration.schedules.model import Key, Schedule
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import format_duration, format_instant

# A model is overdue without waiting for its deadline once this many good runs have left it out.
_RUNS_TO_BE_DROPPED = 2


class ModelState(StrEnum):
    """Worst first."""

    FAILED = "failed"
    TESTS_FAILED = "tests failed"
    SKIPPED = "skipped"
    OVERDUE = "overdue"
    OUT_OF_DATE = "out of date"
    UNKNOWN = "unknown"
    WARNED = "warned"
    OK = "ok"


RANK = {state: rank for rank, state in enumerate(ModelState)}
UNHEALTHY = frozenset(state for state in ModelState if RANK[state] <= RANK[ModelState.OUT_OF_DATE])
_HOLDS_OLD_DATA = (ModelState.FAILED, ModelState.SKIPPED, ModelState.OVERDUE)


class ModelFacts(Struct, frozen=True, kw_only=True):
    models: Mapping[str, Model]
    results: Sequence[NodeResult] = ()
    """Those of models, and of the tests that did not pass."""
    builders: Sequence[Builder] = ()
    schedules: Mapping[Key, Schedule] = {}
    pauses: Pauses
    unread_logs: Sequence[RunLog] = ()


class ModelHealth(Struct, frozen=True, kw_only=True, gc=False):
    model: Model
    state: ModelState
    detail: str = ""
    result: NodeResult | None = None
    tests: Sequence[NodeResult] = ()
    """Those that failed or warned."""
    builders: Sequence[Key] = ()
    """The workflows that build it or, when `is_dropped`, that used to."""
    is_dropped: bool = False
    next_build_at: datetime | None = None
    overdue_at: datetime | None = None

    @property
    def built_at(self) -> datetime | None:
        return self.result.last_built_at if self.result else None

    @property
    def run_url(self) -> str | None:
        """The run that best shows why it is in its state."""
        by_tests = self.state in {ModelState.TESTS_FAILED, ModelState.WARNED}
        latest = self.tests[0] if by_tests else self.result
        return latest.run_url if latest else None


def read_model_facts(db: Connection, *, with_results: bool = True) -> ModelFacts:
    return ModelFacts(
        models=models.read(db),
        results=node_results.of_models(db) + node_results.of_unpassed_tests(db) if with_results else (),
        builders=models.builders(db),
        schedules={key: entry.schedule for key, entry in stored_schedules.entries(db).items()},
        pauses=pauses.read(db),
        unread_logs=models.unread_logs(db),
    )


def judge_models(facts: ModelFacts, now: datetime) -> dict[str, ModelHealth]:
    """Return the health of every model, and of each source with a test that did not pass, by relation."""
    judge = _Judge(facts, now)
    health = {
        relation: judge.own_health(model)
        for relation, model in facts.models.items()
        if not model.is_source or relation in judge.tests
    }
    stale = [each for each in health.values() if each.state in _HOLDS_OLD_DATA]
    blocking = [each for each in health.values() if each.state is ModelState.TESTS_FAILED]
    failed = [each.model.relation for each in stale if each.state is ModelState.FAILED]
    # A skip that has dbt's own failure or a failed test above it is explained by that.
    for relation, cause in downstream(facts.models, failed + [e.model.relation for e in blocking]).items():
        each = health[relation]
        if each.state is ModelState.SKIPPED and not (each.result and each.result.message):
            health[relation] = replace(each, detail=f"dbt skipped it, because {_told(health[cause])}.")
    for roots in ([each.model.relation for each in stale], failed):  # A failure is the better cause.
        for relation, cause in downstream(facts.models, roots).items():
            if RANK[health[relation].state] >= RANK[ModelState.OUT_OF_DATE]:
                detail = f"Upstream, {_told(health[cause])}."
                health[relation] = replace(health[relation], state=ModelState.OUT_OF_DATE, detail=detail)
    return health


def going_stale(facts: ModelFacts, paused: Collection[Key], at: datetime) -> tuple[list[Model], list[Model]]:
    """Return the models of `paused` that no other workflow builds at that time, and those downstream."""
    times = BuildTimes(facts.schedules, facts.builders, facts.pauses, at)
    stopped = _with_followers(paused, facts.schedules)
    kept = {
        name
        for row in facts.builders
        if row.key not in stopped and times.is_on(row.key)
        for name in row.builds
    }
    own = {name for row in facts.builders if row.key in stopped for name in row.builds} - kept
    own &= facts.models.keys()
    readers = downstream(facts.models, own).keys() - own
    return [facts.models[name] for name in sorted(own)], [facts.models[name] for name in sorted(readers)]


def downstream(known: Mapping[str, Model], roots: Collection[str]) -> dict[str, str]:
    """Return every model that reads a root, directly or not, with the nearest such root."""
    children = defaultdict(list)
    for model in known.values() if roots else ():
        for parent in model.parents:
            children[parent].append(model.relation)
    causes: dict[str, str] = {}
    waiting = deque((root, root) for root in sorted(roots))
    while waiting:
        relation, root = waiting.popleft()
        for child in children.pop(relation, ()):
            if child not in causes:
                causes[child] = root
                waiting.append((child, root))
    return causes


def describe_drop(health: ModelHealth) -> str:
    return f"{listed([str(key) for key in health.builders])} succeeds, but no longer builds it."


def describe_test(test: NodeResult) -> str:
    if test.test == SOURCE_FRESHNESS:
        return f"its source freshness check {test.status}"
    rows = f" with {count_of(test.failing_rows, 'row')}" if test.failing_rows is not None else ""
    return f"{test.test} {test.status}{rows}"


class _Judge:
    """Judges a model by its own results and schedules, before anything upstream is looked at."""

    def __init__(self, facts: ModelFacts, now: datetime) -> None:
        self._now = now
        self._times = BuildTimes(facts.schedules, facts.builders, facts.pauses, now)
        self._results = {result.relation: result for result in facts.results if not result.test}
        self.tests: dict[str, list[NodeResult]] = defaultdict(list)
        for test in sorted((r for r in facts.results if r.test), key=lambda r: (r.status, r.test)):
            self.tests[test.relation].append(test)
        self._builders: dict[str, list[Builder]] = defaultdict(list)
        self._former_builders: dict[str, list[Builder]] = defaultdict(list)
        for builder in (each for each in facts.builders if each.key in facts.schedules):
            for relation in builder.builds:
                self._builders[relation].append(builder)
            for relation in builder.dropped:
                self._former_builders[relation].append(builder)
        self._unread_since: dict[Key, datetime] = {}
        for log in facts.unread_logs:
            self._unread_since.setdefault(Key(log.repo, log.workflow), log.ended_at)

    def own_health(self, model: Model) -> ModelHealth:
        result, current = self._results.get(model.relation), self._builders.get(model.relation, [])
        rows = current or self._former_builders.get(model.relation, [])
        health = ModelHealth(
            model=model,
            state=ModelState.OK,
            result=result,
            tests=self.tests.get(model.relation, ()),
            builders=tuple(dict.fromkeys(row.key for row in rows)),
            is_dropped=bool(rows) and not current,
            next_build_at=min(
                filter(None, (self._times.next_build(row.key, row.work) for row in current)), default=None
            ),
            overdue_at=self._overdue_at(model, result, rows),
        )
        state, detail = self._state(health)
        return health if state is ModelState.OK else replace(health, state=state, detail=detail)

    def _state(self, health: ModelHealth) -> tuple[ModelState, str]:
        result, tests = health.result, health.tests
        status = result and result.status
        if result and status is Status.FAILED:
            return ModelState.FAILED, result.message or "dbt failed to build it."
        if tests and tests[0].status is Status.FAILED:
            return ModelState.TESTS_FAILED, _describe_tests(tests)
        if result and status is Status.SKIPPED:
            return ModelState.SKIPPED, result.message or "dbt skipped it, because something before it failed."
        if why := self._why_unknown(health):
            return ModelState.UNKNOWN, why
        if health.overdue_at and health.overdue_at <= self._now:
            return ModelState.OVERDUE, self._why_overdue(health)
        if tests:
            return ModelState.WARNED, _describe_tests(tests)
        if result is None:
            return ModelState.UNKNOWN, "No run that this scheduler started has built it yet."
        return ModelState.OK, ""

    def _why_unknown(self, health: ModelHealth) -> str | None:
        if health.result and health.result.status is Status.UNKNOWN:
            return health.result.message
        is_late = health.overdue_at is not None and health.overdue_at <= self._now
        for key in health.builders:
            if (since := self._unread_since.get(key)) and (is_late or self._now - since > GRACE):
                return (
                    f"{key} has run since, and its log waits for a readable manifest or for GitHub's budget."
                )
        return None

    def _overdue_at(
        self, model: Model, result: NodeResult | None, rows: Sequence[Builder]
    ) -> datetime | None:
        built_at = result.last_built_at if result else None
        if built_at is None or model.max_age_seconds == 0:
            return None
        if model.max_age_seconds:
            return built_at + timedelta(seconds=model.max_age_seconds)
        deadlines = []
        for row in [row for row in rows if self._times.is_on(row.key)] or rows:
            usual_gap = row.usual_gaps.get(model.relation, 0)
            deadlines.append(self._times.deadline(row, built_at, usual_gap))
            is_dropped = row.dropped.get(model.relation, 0) >= usual_gap + _RUNS_TO_BE_DROPPED
            if is_dropped and row.started_at and row.started_at > built_at:
                deadlines.append(row.started_at)
        return min(filter(None, deadlines), default=None)

    def _why_overdue(self, health: ModelHealth) -> str:
        assert health.overdue_at
        names = listed([str(key) for key in health.builders])
        if health.is_dropped:
            return describe_drop(health)
        if health.builders and not any(map(self._times.is_on, health.builders)):
            return f"{names} is paused or off."
        if age := health.model.max_age_seconds:
            return f"It is older than its own limit of {format_duration(timedelta(seconds=age))}."
        return f"{names} should have built it by {format_instant(health.overdue_at)}."


def _describe_tests(tests: Sequence[NodeResult]) -> str:
    return f"Tests: {listed([describe_test(test) for test in tests])}."


def _told(cause: ModelHealth) -> str:
    verbs = {
        ModelState.FAILED: "failed",
        ModelState.TESTS_FAILED: "failed a test",
        ModelState.SKIPPED: "was skipped",
        ModelState.OVERDUE: "is overdue",
    }
    return f"{cause.model.relation} in {cause.model.repo} {verbs[cause.state]}"


def _with_followers(keys: Iterable[Key], schedules: Mapping[Key, Schedule]) -> set[Key]:
    found, size = set(keys), 0
    while size != len(found):
        size = len(found)
        found |= {key for key, each in schedules.items() if found.intersection(each.upstream)}
    return found
