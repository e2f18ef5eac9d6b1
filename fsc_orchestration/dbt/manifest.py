"""From a manifest's bytes to its index."""

import hashlib
import re
from collections.abc import Iterable, Mapping

import msgspec

from fsc_orchestration.dbt.manifest_shape import Disabled, Envelope, Group, Resource
from fsc_orchestration.dbt.nodes import Column, Index, Node, Test, pack
from fsc_orchestration.dbt.relations import RelationKey, relation_key

SCHEMA_VERSIONS = range(8, 13)  # From dbt 1.4 on.
_BUILT = {"model", "seed", "snapshot", "function"}
_FUNCTION_KINDS = {"aggregate": "udaf", "table": "udtf"}
# The doc blocks of a fleet's columns run to hundreds of megabytes.
_LONGEST_COLUMN_NOTE, _LONGEST_DESCRIPTION = 160, 4_000


class ManifestError(Exception):
    """Says what is wrong with a manifest, as the end of a sentence about it."""


def index_manifest(content: bytes) -> Index:
    try:
        return _index(msgspec.json.decode(content, type=Envelope))
    except msgspec.ValidationError as error:
        raise ManifestError(f"is not a dbt manifest ({error})") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ManifestError("is cut short, or is not JSON") from None


def _index(manifest: Envelope) -> Index:
    version = re.search(r"/manifest/v(\d{1,4})\.json$", manifest.metadata.dbt_schema_version)
    if not version:
        raise ManifestError("is not a dbt manifest")
    if int(version[1]) not in SCHEMA_VERSIONS:
        known = f"v{SCHEMA_VERSIONS[0]} (dbt 1.4) to v{SCHEMA_VERSIONS[-1]}"
        raise ManifestError(f"has schema v{version[1]}, and only {known} can be read")
    resources: dict[str, Resource] = {}
    for part in (manifest.nodes, manifest.sources, manifest.functions):
        resources |= msgspec.json.decode(part, type=dict[str, Resource])
    groups = msgspec.json.decode(manifest.groups, type=dict[str, Group])
    group_owners = {g.name: g.owner.get("email") or g.owner.get("name") for g in groups.values()}
    keys = {
        id: relation_key(each.database, each.schema, each.identifier or each.alias or each.name)
        for id, each in sorted(resources.items())
        if each.resource_type == "source" or (each.resource_type in _BUILT and not _is_ephemeral(each))
    }
    nodes = [_node(id, resources, keys, group_owners) for id in keys]
    return Index(
        nodes=tuple(node for node in nodes if node.kind != "source"),
        sources=tuple(node for node in nodes if node.kind == "source"),
        checksums=_checksums(manifest, resources.values()),
        packed_tests=pack(_tests(resources, keys)),
    )


def _is_ephemeral(resource: Resource) -> bool:
    return resource.config.materialized == "ephemeral"


def _node(
    id: str,
    resources: Mapping[str, Resource],
    keys: Mapping[str, RelationKey],
    group_owners: Mapping[str, object],
) -> Node:
    resource = resources[id]
    parents = sorted(_parents(resource, resources) & keys.keys())
    columns = [
        Column(column.name, column.data_type or "", _first_words(column.description or ""))
        for column in resource.columns.values()
    ]
    return Node(
        id=id,
        name=resource.name,
        key=keys[id],
        kind=_kind(resource),
        file=resource.file,
        description=(resource.description or "")[:_LONGEST_DESCRIPTION],
        tags=resource.tags,
        owners=_owners(resource, group_owners),
        refs=tuple(keys[parent] for parent in parents if not parent.startswith("source.")),
        sources=tuple(keys[parent] for parent in parents if parent.startswith("source.")),
        packed_columns=pack(columns),
    )


def _parents(resource: Resource, resources: Mapping[str, Resource]) -> set[str]:
    """Look through ephemeral models, which have no place in the warehouse."""
    found: set[str] = set()
    waiting = list(resource.depends_on.nodes)
    while waiting:
        if (id := waiting.pop()) in resources and id not in found:
            found.add(id)
            if _is_ephemeral(resources[id]):
                waiting += resources[id].depends_on.nodes
    return found


def _kind(resource: Resource) -> str:
    if resource.resource_type == "function":
        return _FUNCTION_KINDS.get(str(resource.config.type), "udf")
    if resource.resource_type == "model":
        return resource.config.materialized or "view"
    return resource.resource_type


def _first_words(text: str) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= _LONGEST_COLUMN_NOTE else f"{line[:_LONGEST_COLUMN_NOTE]}…"


def _owners(resource: Resource, group_owners: Mapping[str, object]) -> tuple[str, ...]:
    meta = (resource.meta or {}) | (resource.config.meta or {})
    for_dagster = meta["dagster"].get("owners") if isinstance(meta.get("dagster"), dict) else None
    named = for_dagster or meta.get("owners") or meta.get("owner") or group_owners.get(resource.group or "")
    return tuple(name for name in (named if isinstance(named, list) else [named]) if isinstance(name, str))


def _tests(resources: Mapping[str, Resource], keys: Mapping[str, RelationKey]) -> list[Test]:
    tests, taken = [], set()
    for id, each in sorted(resources.items()):
        if each.resource_type == "test":
            on, check = _subject(each, keys), re.sub(r"\W", "_", each.name, flags=re.ASCII)
            while (on, check) in taken:
                check += "_"
            taken.add((on, check))
            tests.append(Test(id, each.name, check, on))
    return tests


def _subject(test: Resource, keys: Mapping[str, RelationKey]) -> RelationKey | None:
    # Where dbt names no subject, a generic test's own model is the last of its dependencies.
    candidates = [test.attached_node] if test.attached_node else reversed(test.depends_on.nodes)
    return next((keys[id] for id in candidates if id in keys), None)


def _checksums(manifest: Envelope, resources: Iterable[Resource]) -> dict[str, str]:
    models = [each for each in resources if each.resource_type == "model"]
    # Only this hash of the project's name is in every version.
    own = {
        name
        for name in {model.package_name for model in models}
        if hashlib.md5(name.encode(), usedforsecurity=False).hexdigest() == manifest.metadata.project_id
    }
    disabled = msgspec.json.decode(manifest.disabled, type=dict[str, list[Disabled]] | None) or {}
    return {each.original_file_path.replace("\\", "/"): "" for same in disabled.values() for each in same} | {
        model.file: model.checksum.checksum for model in models if model.package_name in own
    }
