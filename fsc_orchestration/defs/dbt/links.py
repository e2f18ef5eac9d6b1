"""What the ledger adds to the graph: each model's workflows, its freshness policy and its health check."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import dagster as dg

from fsc_orchestration.dbt.manifest.parser import dotted
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt import display
from fsc_orchestration.health.model_state import judge_models, read_model_facts
from fsc_orchestration.ledger import models, stored_schedules
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.schedules.model import Key, Problem
from fsc_orchestration.times import utc_now

MOST_CHECKED_MODELS = 1_000
_CHECK_KEPT_FOR = timedelta(days=2)
# Loading takes a time that grows with the square of the checks in one op.
_CHECKS_IN_AN_OP = 50
# A large fleet is slow to load, and so is reloaded less often: every 5 minutes at most for 12,000 models.
_KEPT_FOR_EACH_MODEL = timedelta(milliseconds=25)


class Link(NamedTuple):
    workflows: tuple[Key, ...] = ()
    window_seconds: float | None = None


class Links(NamedTuple):
    by_relation: Mapping[str, Link] = {}
    troubled: frozenset[str] = frozenset()
    """The models that get a health check. One for every model would make a large fleet's load far slower."""


class LoadedLinks:
    """The links in the loaded definitions, and whether the ledger now has others that are worth a reload."""

    def __init__(self, model_count: int) -> None:
        self.links = Links()
        with suppress(LedgerError):  # The graph is shown without them until the ledger is back.
            self.links = _read_links()
        self._keep_until = utc_now() + _KEPT_FOR_EACH_MODEL * model_count

    def newer(self) -> Links | None:
        if utc_now() < self._keep_until:
            return None
        new = _read_links()
        # A check that is no longer needed can wait for the next reload.
        is_news = new.by_relation != self.links.by_relation or not new.troubled <= self.links.troubled
        return new if is_news else None


def _read_links() -> Links:
    with resources.ledger().read() as db:
        scheduled = stored_schedules.entries(db).keys()
        builders = [builder for builder in models.builders(db) if builder.key in scheduled]
        troubled = models.troubled_since(db, utc_now() - _CHECK_KEPT_FOR, MOST_CHECKED_MODELS)
    links: dict[str, Link] = {}
    for builder in builders:
        own = Link((builder.key,), builder.window_seconds)
        for relation in builder.builds:
            link = own
            if own.window_seconds and relation in builder.usual_gaps:
                link = Link(own.workflows, own.window_seconds * (1 + builder.usual_gaps[relation]))
            links[relation] = _joined(links[relation], link) if relation in links else link
    # A dropped model loses its edge, but is still expected.
    for builder in builders:
        for relation in builder.dropped:
            links.setdefault(relation, Link((), builder.window_seconds))
    return Links(links, troubled)


@cache
def freshness_policy(seconds: float) -> dg.FreshnessPolicy:
    return dg.FreshnessPolicy.time_window(max(timedelta(seconds=seconds), timedelta(minutes=1)))


def health_checks(keys: Sequence[dg.AssetKey], problems: Sequence[Problem]) -> list[dg.AssetsDefinition]:
    """The `fsc_dbt_models` sensor keeps their results current, so nobody needs to execute them."""

    def evaluate(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with resources.ledger().read() as db:
            health = judge_models(read_model_facts(db), now := utc_now())
        for check in context.selected_asset_check_keys:
            if own := [each for each in problems if display.manifest_key(each.repo) == check.asset_key]:
                fields = display.check_of_manifest(own)
            else:
                fields = display.check_of_health(health.get(dotted(tuple(check.asset_key.path))), now)
            yield dg.AssetCheckResult(asset_key=check.asset_key, check_name=check.name, **fields)

    specs = [dg.AssetCheckSpec(display.HEALTH_CHECK, asset=key) for key in keys]
    return [
        dg.multi_asset_check(
            name=f"health_{start}", specs=specs[start : start + _CHECKS_IN_AN_OP], can_subset=True
        )(evaluate)
        for start in range(0, len(specs), _CHECKS_IN_AN_OP)
    ]


def _joined(first: Link, second: Link) -> Link:
    windows = filter(None, (first.window_seconds, second.window_seconds))
    return Link(tuple(dict.fromkeys(first.workflows + second.workflows)), min(windows, default=None))
