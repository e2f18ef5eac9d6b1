"""One op for many assets. `multi_asset` names outputs after their keys, which collide or are invalid."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

from dagster import AssetCheckSpec, AssetExecutionContext, AssetsDefinition, AssetSpec, In, Nothing, Out, op


def subsettable_assets(
    name: str,
    specs: Sequence[AssetSpec],
    checks: Sequence[AssetCheckSpec],
    compute: Callable[[AssetExecutionContext], Iterator[object]],
) -> AssetsDefinition:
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
