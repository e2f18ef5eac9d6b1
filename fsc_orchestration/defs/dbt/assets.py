"""dbt's nodes as Dagster assets. Those of a repo with native rows can be materialized from the UI."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from dagster import (
    AssetCheckKey,
    AssetCheckResult,
    AssetCheckSpec,
    AssetDep,
    AssetExecutionContext,
    AssetKey,
    AssetMaterialization,
    AssetsDefinition,
    AssetSpec,
    Failure,
    MaterializeResult,
    MetadataValue,
    TableColumn,
    TableSchema,
)

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import Column, Node, RelationKey, Test, dotted
from fsc_orchestration.dbt.runner.commands import plan_builds
from fsc_orchestration.defs.asset_keys import asset_key
from fsc_orchestration.defs.dbt import display
from fsc_orchestration.defs.dbt.links import Link, Links, freshness_policy, health_checks
from fsc_orchestration.defs.dbt.native_runs import is_check_result, run_dbt
from fsc_orchestration.defs.internals.assets import subsettable_assets
from fsc_orchestration.defs.internals.runs import add_tags
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler.display import literal
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.schedules.model import Key, Problem

_EMAIL = re.compile(r"\w[\w.%+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", re.ASCII)
_COLUMNS_NOTE = "Only the columns that are documented in dbt. The table may have more."


def fleet_assets(
    config: Config,
    lineage: Lineage,
    links: Links,
    problems: Sequence[Problem],
    *,
    native_repos: Collection[str],
    defined_elsewhere: Collection[AssetKey],
) -> list[AssetsDefinition | AssetSpec]:
    keys = {key: AssetKey(key) for key in (*lineage.built, *lineage.outside)}
    # Shared between readers, since making one for each edge is much of a large load.
    deps = {key: AssetDep(asset) for key, asset in keys.items()}
    manifests = _manifest_specs(problems)
    assets: list[AssetsDefinition | AssetSpec] = [
        _source_spec(source, keys[key])
        for key, source in lineage.outside.items()
        if keys[key] not in defined_elsewhere
    ]
    native: list[AssetSpec] = []
    for repo in config.repos:
        if (index := lineage.indexes.get(repo.name)) is None:
            continue
        is_native = repo.name in native_repos and repo.path is not None
        specs = [
            _node_spec(node, repo, lineage, deps, links.by_relation.get(dotted(node.key), Link()), is_native)
            for node in index.nodes
            if lineage.built[node.key].node is node and keys[node.key] not in defined_elsewhere
        ]
        (native if is_native else assets).extend(specs)
    troubled = (
        [asset for key, asset in keys.items() if dotted(key) in links.troubled] if links.troubled else []
    )
    checks = health_checks([*(spec.key for spec in manifests), *troubled], problems)
    return [*assets, *manifests, *checks, *([_native_assets(lineage, native)] if native else [])]


def _node_spec(
    node: Node,
    repo: Repo,
    lineage: Lineage,
    deps: Mapping[RelationKey, AssetDep],
    link: Link,
    is_native: bool,
) -> AssetSpec:
    parents = lineage.parents(node)
    metadata = {"repo": repo.name, "file": node.file, **_built_by(link.workflows)}
    metadata |= _columns(node.columns, is_native)
    if cut := [dotted(parent) for parent in node.parents if parent not in parents]:
        metadata["also reads, in a cycle"] = ", ".join(cut)
    # Dagster would call a model that it can build "unsynced" whenever its workflow's run ends after it.
    workflows = () if is_native else map(_workflow_dep, link.workflows)
    window = link.window_seconds if node.max_age_seconds is None else node.max_age_seconds
    return AssetSpec(
        deps[node.key].asset_key,
        deps=[*(deps[parent] for parent in parents), *workflows],
        description=node.description or None,
        group_name=_group(repo.short_name),
        kinds={"dbt", _tag(node.kind), *(["python"] if node.is_python else [])},
        tags={_tag(tag): "" for tag in node.tags if tag},
        owners=[_owner(owner) for owner in node.owners or [repo.policy.owner or ""] if owner.strip("@ ")],
        metadata=metadata,
        freshness_policy=freshness_policy(window) if window else None,
    )


def _source_spec(source: Node, key: AssetKey) -> AssetSpec:
    return AssetSpec(
        key,
        description=source.description or None,
        group_name="sources",
        metadata=_columns(source.columns, is_native=False),
    )


def _manifest_specs(problems: Sequence[Problem]) -> list[AssetSpec]:
    """An asset in the group of each repo with a bad manifest, where its models would be."""
    return [
        AssetSpec(
            display.manifest_key(repo),
            description=f"The manifest of {repo} needs mending."
            + literal(display.describe_problems([each for each in problems if each.repo == repo])),
            group_name=_group(repo.partition("/")[2]),
            kinds={"dbt"},
        )
        for repo in sorted({problem.repo for problem in problems})
    ]


@cache
def _workflow_dep(workflow: Key) -> AssetDep:
    return AssetDep(asset_key(workflow))


@cache
def _built_by(workflows: tuple[Key, ...]) -> Mapping[str, object]:
    return {
        f"built by ({number})" if number > 1 else "built by": MetadataValue.asset(asset_key(workflow))
        for number, workflow in enumerate(workflows, 1)
    }


def _columns(columns: list[Column], is_native: bool) -> dict[str, object]:
    if not columns:
        return {}
    if is_native:
        shown = [TableColumn(each.name, each.type or "unknown", each.description or None) for each in columns]
        return {"dagster/column_schema": TableSchema(shown), "columns listed": _COLUMNS_NOTE}
    # One string is far lighter than an object for each of a fleet's columns.
    rows = (f"|{_cell(each.name)}|{_cell(each.type)}|{_cell(each.description)}|" for each in columns)
    return {
        "columns": MetadataValue.md(
            "\n".join([_COLUMNS_NOTE, "", "|column|type|description|", "|-|-|-|", *rows])
        )
    }


def _cell(text: str) -> str:
    return text.replace("|", r"\|").replace("<", r"\<").replace("\n", " ")


@cache
def _group(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


@cache
def _tag(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)[:63]


def _owner(name: str) -> str:
    name = name.strip()
    return name if _EMAIL.fullmatch(name) else f"team:{name.removeprefix('team:').lstrip('@') or name}"


def _native_assets(lineage: Lineage, specs: Sequence[AssetSpec]) -> AssetsDefinition:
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
    add_tags(context.instance, context.run.run_id, {OURS: "true"})  # The UI's own job has no tags.
    keys, checks = context.selected_asset_keys, context.selected_asset_check_keys
    unbuilt = set(keys)
    builds = plan_builds(lineage, {tuple(key.path) for key in keys}, [tests[key] for key in checks])
    for result in (each for repo, command in builds for each in run_dbt(context.run, repo, command)):
        if result.key is None:
            continue
        key = AssetKey(result.key)
        if is_check_result(result) and AssetCheckKey(key, result.name) in checks:
            yield AssetCheckResult(asset_key=key, check_name=result.name, **display.check_of_test(result))
        elif result.status is Status.BUILT and key in unbuilt:
            unbuilt.remove(key)
            yield MaterializeResult(asset_key=key, metadata=display.result_metadata(result))
        elif result.status is Status.BUILT:
            yield AssetMaterialization(key, metadata=display.result_metadata(result))
    if unbuilt:
        raise Failure(f"dbt did not build {min(unbuilt).to_user_string()}. Run `fsc prepare`, and try again.")
