"""The assets of the repos whose dbt runs in Dagster, which can be materialized from the UI."""

from collections.abc import Iterator, Mapping, Sequence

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

from fsc_orchestration.dbt.lineage import Lineage
from fsc_orchestration.dbt.nodes import Test
from fsc_orchestration.dbt.results import Status
from fsc_orchestration.dbt.selection import plan_builds
from fsc_orchestration.defs.dbt.events import asset_event, check_fields, details, is_verdict
from fsc_orchestration.defs.dbt.running import run_dbt
from fsc_orchestration.defs.internals.dbt_assets import subsettable_assets
from fsc_orchestration.defs.runtime import OURS


def native_assets(lineage: Lineage, specs: Sequence[AssetSpec]) -> AssetsDefinition:
    """One op for all repos. With one each, Dagster copies them over and over where repos read each other."""
    own = {tuple(spec.key.path): spec.key for spec in specs}
    tests = {
        AssetCheckKey(own[test.on], test.check): test
        for repo in {lineage.built[key].repo for key in own}
        for test in lineage.indexes[repo].tests
        if test.on and test.on in own and lineage.built[test.on].repo == repo
    }
    checks = [AssetCheckSpec(key.name, asset=key.asset_key) for key in tests]
    return subsettable_assets("dbt_build", specs, checks, lambda context: _build(context, lineage, tests))


def _build(
    context: AssetExecutionContext, lineage: Lineage, tests: Mapping[AssetCheckKey, Test]
) -> Iterator[object]:
    context.instance.add_run_tags(context.run.run_id, {OURS: "true"})  # The UI's own job has no tags.
    keys, checks = context.selected_asset_keys, context.selected_asset_check_keys
    unbuilt = set(keys)
    builds = plan_builds(lineage, {tuple(key.path) for key in keys}, [tests[key] for key in checks])
    for result in (each for repo, command in builds for each in run_dbt(repo, command)):
        if result.key is None:
            continue
        key = AssetKey(result.key)
        if is_verdict(result) and AssetCheckKey(key, result.name) in checks:
            yield AssetCheckResult(**check_fields(result))
        elif result.status is Status.BUILT and key in unbuilt:
            unbuilt.remove(key)
            yield MaterializeResult(asset_key=key, metadata=details(result))
        elif not result.is_test:
            yield asset_event(result, {})
    if unbuilt:
        raise Failure(f"dbt did not build {min(unbuilt).to_user_string()}. Run `fsc prepare`, and try again.")
