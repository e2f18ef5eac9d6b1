"""Building thousands of one-asset jobs in linear time."""

from collections.abc import Sequence

from dagster import AssetsDefinition, JobDefinition
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition


def resolve_among(job: UnresolvedAssetJobDefinition, assets: Sequence[AssetsDefinition]) -> JobDefinition:
    """Left to Dagster, each job would be resolved by a walk over every asset in the location."""
    return job.resolve(AssetGraph.from_assets(assets))
