"""Assets and jobs that load quickly in their thousands."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from dagster import (
    AssetChecksDefinition,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    In,
    JobDefinition,
    Nothing,
    OpDefinition,
    OpExecutionContext,
    Out,
    op,
)
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition


def asset_of(step: OpDefinition, spec: AssetSpec, inputs: Mapping[str, AssetKey]) -> AssetsDefinition:
    """`@asset` names inputs after their keys, which collide or are invalid."""
    return AssetsDefinition(
        node_def=step, keys_by_input_name=inputs, keys_by_output_name={"result": spec.key}, specs=[spec]
    )


def checks_of(
    step: OpDefinition, outputs: Mapping[str, AssetCheckSpec], inputs: Mapping[str, AssetKey]
) -> AssetsDefinition:
    checks: AssetsDefinition = AssetChecksDefinition.create(
        node_def=step, keys_by_input_name=inputs, check_specs_by_output_name=outputs, can_subset=True
    )
    return checks


def subsettable_assets(
    name: str,
    specs: Sequence[AssetSpec],
    checks: Sequence[AssetCheckSpec],
    compute: Callable[[AssetExecutionContext], Iterator[object]],
) -> AssetsDefinition:
    """One op for many assets. `multi_asset` names outputs after their keys."""
    outputs = {_name("asset", *spec.key.path): spec.key for spec in specs}
    check_outputs = {_name("check", *check.asset_key.path, check.name): check for check in checks}
    read = {dep.asset_key for spec in specs for dep in spec.deps} - set(outputs.values())
    inputs = {_name("input", *key.path): key for key in read}
    optional = Out(Nothing, is_required=False)

    @op(
        name=name,
        ins=dict.fromkeys(sorted(inputs), In(Nothing)),
        out=dict.fromkeys(outputs | check_outputs, optional),
    )
    def build() -> Iterator[object]:
        yield from compute(AssetExecutionContext.get())

    return AssetsDefinition(
        node_def=build,
        specs=specs,
        keys_by_input_name=inputs,
        keys_by_output_name=outputs,
        check_specs_by_output_name=check_outputs,
        can_subset=True,
    )


def _name(prefix: str, *parts: str) -> str:
    return f"{prefix}_{hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]}"


def assets_in_run(context: OpExecutionContext) -> Collection[AssetKey]:
    return set(context.job_def.asset_layer.executable_asset_keys)


def resolve_among(job: UnresolvedAssetJobDefinition, assets: Sequence[AssetsDefinition]) -> JobDefinition:
    """Left to Dagster, each job would be resolved by a walk over every asset in the location."""
    return job.resolve(AssetGraph.from_assets(assets))
