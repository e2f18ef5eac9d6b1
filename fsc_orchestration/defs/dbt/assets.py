"""The fleet's lineage as Dagster assets."""

from collections.abc import Collection

from dagster import AssetKey, AssetsDefinition, AssetSpec

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.lineage import Lineage
from fsc_orchestration.defs.dbt.native_assets import native_assets
from fsc_orchestration.defs.dbt.specs import node_spec, source_spec


def fleet_assets(
    config: Config, lineage: Lineage, native_repos: Collection[str], defined_elsewhere: Collection[AssetKey]
) -> list[AssetsDefinition | AssetSpec]:
    keys = {key: AssetKey(key) for key in (*lineage.built, *lineage.outside)}
    assets: list[AssetsDefinition | AssetSpec] = [
        source_spec(source, keys[key])
        for key, source in lineage.outside.items()
        if keys[key] not in defined_elsewhere
    ]
    native: list[AssetSpec] = []
    for repo in config.repos:
        if (index := lineage.indexes.get(repo.name)) is None:
            continue
        is_native = repo.name in native_repos and repo.path is not None
        specs = [
            node_spec(node, repo, lineage, keys, is_native=is_native)
            for node in index.nodes
            if lineage.built[node.key].node is node and keys[node.key] not in defined_elsewhere
        ]
        (native if is_native else assets).extend(specs)
    return [*assets, native_assets(lineage, native)] if native else assets
