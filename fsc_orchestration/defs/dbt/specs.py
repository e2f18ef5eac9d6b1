"""How a dbt node is shown in Dagster."""

import re
from collections.abc import Mapping
from functools import cache

from dagster import AssetKey, AssetSpec, MetadataValue, TableColumn, TableSchema

from fsc_orchestration.config import Repo
from fsc_orchestration.dbt.lineage import Lineage
from fsc_orchestration.dbt.nodes import Column, Node
from fsc_orchestration.dbt.relations import RelationKey, dotted

_EMAIL = re.compile(r"\w[\w.%+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", re.ASCII)


def node_spec(
    node: Node, repo: Repo, lineage: Lineage, keys: Mapping[RelationKey, AssetKey], *, is_native: bool
) -> AssetSpec:
    parents = lineage.parents(node)
    metadata: dict[str, object] = {"repo": repo.name, "file": node.file, **_columns(node.columns, is_native)}
    if cut := [dotted(parent) for parent in node.parents if parent not in parents]:
        metadata["also reads, in a cycle"] = ", ".join(cut)
    return AssetSpec(
        keys[node.key],
        deps=[keys[parent] for parent in parents],
        description=node.description or None,
        group_name=_group(repo.short_name),
        kinds={"dbt", _tag(node.kind), *(["python"] if node.is_python else [])},
        tags={_tag(tag): "" for tag in node.tags if tag},
        owners=[_owner(owner) for owner in node.owners or [repo.policy.owner or ""] if owner.strip("@ ")],
        metadata=metadata,
    )


def source_spec(source: Node, key: AssetKey) -> AssetSpec:
    return AssetSpec(
        key,
        description=source.description or None,
        group_name="sources",
        metadata=_columns(source.columns, is_native=False),
    )


def _group(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def _columns(columns: list[Column], is_native: bool) -> dict[str, object]:
    if not columns:
        return {}
    if is_native:
        shown = [TableColumn(each.name, each.type or "?", each.description or None) for each in columns]
        return {"dagster/column_schema": TableSchema(shown)}
    # One string is far lighter than an object for each of a fleet's columns.
    rows = (f"|{_cell(each.name)}|{_cell(each.type)}|{_cell(each.description)}|" for each in columns)
    return {"columns": MetadataValue.md("\n".join(["|column|type|description|", "|-|-|-|", *rows]))}


def _cell(text: str) -> str:
    return text.replace("|", r"\|").replace("<", r"\<").replace("\n", " ")


@cache
def _tag(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)[:63]


def _owner(name: str) -> str:
    name = name.strip()
    return name if _EMAIL.fullmatch(name) else f"team:{name.removeprefix('team:').lstrip('@') or name}"
