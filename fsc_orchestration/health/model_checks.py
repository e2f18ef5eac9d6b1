"""The findings about models: overdue ones that nothing else explains, and warnings where a repo asks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.health.model import Finding
from fsc_orchestration.health.model_state import (
    UNHEALTHY,
    ModelFacts,
    ModelHealth,
    ModelState,
    describe_drop,
    describe_test,
    judge_models,
    read_model_facts,
)
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.ledger import models, pauses, system_state
from fsc_orchestration.ledger.model import State
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import LONG_AGO, format_instant

_JUDGED_EVERY = timedelta(minutes=1)
# A fleet's results change every few seconds, and judging 12,000 models that often would cost too much.
_REST_FOR_EACH_MODEL = timedelta(milliseconds=2.5)
# Long enough for the run that has just ended to have its log read.
_OWN_LIMIT_PATIENCE = timedelta(minutes=3)
_IF_MEANT = "If that is meant, remove the model, or set `fsc_overdue_after: never` in its meta."


class ModelCache:
    """Every model's health, judged again when the ledger changes and once a minute."""

    def __init__(self) -> None:
        self.facts = ModelFacts(models={}, pauses=pauses.Pauses(()))
        self.health: Mapping[str, ModelHealth] = {}
        self.troubled: list[ModelHealth] = []
        self._version: object = None
        self._judged_at = LONG_AGO

    def refresh(self, db: Connection, now: datetime) -> bool:
        """Return whether the models were judged again."""
        rested = abs(now - self._judged_at)
        if rested < _REST_FOR_EACH_MODEL * len(self.health):
            return False
        version = models.version(db), pauses.last_change(db), system_state.schedules_version(db)
        if version != self._version or rested >= _JUDGED_EVERY * 5:
            self.facts, self._version = read_model_facts(db), version
        elif rested < _JUDGED_EVERY:
            return False
        else:
            self.facts = replace(self.facts, unread_logs=models.unread_logs(db))
        self.health, self._judged_at = judge_models(self.facts, now), now
        self.troubled = [each for each in self.health.values() if each.state is not ModelState.OK]
        return True


def overdue_findings(
    troubled: Iterable[ModelHealth],
    verdicts: Mapping[Key, ScheduleHealth],
    now: datetime,
    *,
    is_blind: Callable[[str], bool],
) -> Iterator[Finding]:
    """One for each workflow whose runs leave models overdue.

    A model whose workflow is merely late needs none: the workflow's own checks, or an outage's, cover that.
    """
    groups: dict[tuple[str, Key | None], list[ModelHealth]] = defaultdict(list)
    for each in troubled:
        if (each.is_dropped or each.model.max_age_seconds) and each.overdue_at and each.overdue_at <= now:
            groups[each.model.repo, next(iter(each.builders), None)].append(each)
    for (repo, key), late in groups.items():
        late.sort(key=lambda each: each.model.relation)
        unexplained = [each for each in late if not _is_explained(each, verdicts)]
        shown, verdict = unexplained or late, verdicts.get(key) if key else None
        names = shown[0].model.relation if len(shown) == 1 else count_of(len(shown), "model")
        built = [f"{e.model.relation}, last built {format_instant(e.built_at or now)}" for e in shown]
        lines = [shown[0].detail, listed(built, "\n")]
        if shown[0].is_dropped:
            lines = [describe_drop(shown[0]), lines[1], _IF_MEANT]
        yield Finding(
            subject=f"overdue {key or repo}",
            kind="overdue",
            since=min(each.overdue_at or now for each in late),
            title=f"{names} of {repo} {'is' if len(shown) == 1 else 'are'} overdue",
            detail="\n".join(lines),
            repo=repo,
            owner=verdict.entry.schedule.policy.owner if verdict else None,
            should_alert=bool(unexplained) and (any(e.is_dropped for e in shown) or not is_blind(repo)),
            patience=timedelta(0) if any(each.is_dropped for each in shown) else _OWN_LIMIT_PATIENCE,
        )


def warning_findings(troubled: Iterable[ModelHealth], repos: Collection[str]) -> Iterator[Finding]:
    """One for each of `repos` that has tests or source freshness checks which warn."""
    by_repo = defaultdict(list)
    for test in (test for each in troubled for test in each.tests if test.repo in repos):
        by_repo[test.repo].append(test)
    for repo, tests in by_repo.items():
        # A warning that has become a failure has not ended.
        warned = [test for test in tests if test.status is Status.WARNED]
        lines = sorted(f"{test.relation}: {describe_test(test)}" for test in warned)
        latest = max(warned or tests, key=lambda test: test.finished_at)
        yield Finding(
            subject=f"warnings {repo}",
            kind="warnings",
            since=min(test.finished_at for test in tests),
            title=f"dbt has {count_of(len(warned), 'warning')} in {repo}",
            detail="\n".join([listed(lines, "\n"), f"Run: {latest.run_url}"]),
            repo=repo,
            should_alert=bool(warned),
        )


def _is_explained(late: ModelHealth, verdicts: Mapping[Key, ScheduleHealth]) -> bool:
    """Whether a failure, a pause or a run that is still going accounts for the model's age."""
    # A model that failed, and was then dropped to make the run pass, has no other incident left.
    if late.state is not ModelState.OVERDUE and not (late.is_dropped and late.state in UNHEALTHY):
        return True
    for verdict in filter(None, map(verdicts.get, late.builders)):
        if not (verdict.is_on and verdict.healthy):
            return True
        since_built = (slot for slot in verdict.recent if slot.due_at > (late.built_at or LONG_AGO))
        if not late.is_dropped and any(slot.state is not State.SUCCEEDED for slot in since_built):
            return True
    return False
