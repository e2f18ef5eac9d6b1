"""How a workflow is known in Dagster."""

from dagster import AssetKey

from fsc_orchestration.schedules.model import Key


def asset_key(key: Key) -> AssetKey:
    return AssetKey(["github", *key.repo.split("/"), key.workflow])
