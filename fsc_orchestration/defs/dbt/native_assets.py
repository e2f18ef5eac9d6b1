"""The assets of a repo whose dbt runs in Dagster, which can be materialized from the UI."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

from dagster import (
    AssetCheckKey,
    AssetCheckResult,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    Failure,
    MaterializeResult,
)

from fsc_orchestration.config import Repo
from fsc_orchestration.dbt.nodes import Index, Test
from fsc_orchestration.dbt.results import Result, Status
from fsc_orchestration.dbt.selection import build_command
from fsc_orchestration.defs.dbt.events import asset_event, check_fields, details, is_verdict
from fsc_orchestration.defs.dbt.running import run_dbt
from fsc_orchestration.defs.dbt.specs import name_for
from fsc_orchestration.defs.internals.dbt_assets import subsettable_assets


def native_assets(repo: Repo, index: Index, specs: Sequence[AssetSpec]) -> AssetsDefinition:
    own = {tuple(spec.key.path): spec.key for spec in specs}
    tests = {AssetCheckKey(own[test.on], test.check): test for test in index.tests if test.on in own}
    return subsettable_assets(
        f"dbt_{name_for(repo.short_name)}_{zlib.crc32(repo.name.encode()):08x}",
        specs,
        [AssetCheckSpec(key.name, asset=key.asset_key) for key in tests],
        lambda context: _build(context, repo, index, tests),
    )


def _build(
    context: AssetExecutionContext, repo: Repo, index: Index, tests: Mapping[AssetCheckKey, Test]
) -> Iterator[object]:
    keys, checks = context.selected_asset_keys, context.selected_asset_check_keys
    command = build_command(index, [tuple(key.path) for key in keys], [tests[key] for key in sorted(checks)])
    specs = context.assets_def.specs_by_key
    turns = _Turns({key: {dep.asset_key for dep in specs[key].deps} & keys for key in keys})
    try:
        for result in run_dbt(repo.name, lambda: [command]):
            if result.key is None:
                continue
            key = AssetKey(result.key)
            if is_verdict(result) and AssetCheckKey(key, result.name) in checks:
                yield AssetCheckResult(**check_fields(result))
            elif result.status is Status.BUILT and key in keys:
                yield from turns.built(key, result)
            elif not result.is_test:
                yield asset_event(result, {})
    except Failure:
        yield from turns.rest()
        raise
    yield from turns.rest()


class _Turns:
    """Dagster wants a parent's result before its child's. dbt does not know of edges through a source."""

    def __init__(self, parents: Mapping[AssetKey, set[AssetKey]]) -> None:
        self._order = TopologicalSorter(parents)
        self._order.prepare()
        self._due = set(self._order.get_ready())
        self._held: dict[AssetKey, Result] = {}

    def built(self, key: AssetKey, result: Result) -> Iterator[MaterializeResult[None]]:
        self._held[key] = result
        while ready := self._due & self._held.keys():
            yield from self._release(ready)

    def rest(self) -> Iterator[MaterializeResult[None]]:
        while self._due:
            yield from self._release(set(self._due))

    def _release(self, keys: set[AssetKey]) -> Iterator[MaterializeResult[None]]:
        for key in keys & self._held.keys():
            yield MaterializeResult(asset_key=key, metadata=details(self._held.pop(key)))
        self._order.done(*keys)
        self._due = (self._due - keys) | set(self._order.get_ready())
