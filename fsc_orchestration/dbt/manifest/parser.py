"""Reading a manifest into a small index. Raise `cache.FORMAT` when the index changes."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from posixpath import join
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from fsc_orchestration.times import parse_duration

RelationKey = tuple[str, ...]

ROUTINE_KINDS = frozenset({"udf", "udaf", "udtf", "procedure"})
SCHEMA_VERSIONS = range(8, 13)  # From dbt 1.4 on.

_NO_ITEMS = Raw(b"\x90")  # An empty list, in MessagePack.
_BUILT = {"model", "seed", "snapshot", "function"}
_FUNCTION_KINDS = {"aggregate": "udaf", "table": "udtf"}
# The doc blocks of a fleet's columns run to hundreds of megabytes.
_LONGEST_COLUMN_NOTE, _LONGEST_DESCRIPTION = 160, 4_000


def relation_key(database: str | None, schema: str | None, identifier: str) -> RelationKey:
    """Fold letter case and drop quotes, so that a source and the model behind it meet in one key."""
    parts = ((part or "").strip().strip('"`').lower() for part in (database, schema, identifier))
    return tuple(part for part in parts if part)


def dotted(key: RelationKey) -> str:
    return ".".join(key)


class Column(Struct, frozen=True, array_like=True, gc=False):
    name: str
    type: str
    description: str


class Test(Struct, frozen=True, array_like=True, gc=False):
    id: str
    name: str
    check: str
    """Its name in Dagster: only word characters, and shared with no other test of its subject."""
    on: RelationKey | None
    """None: it tests nothing that is in the warehouse."""
    project: str = ""


class Node(Struct, frozen=True, array_like=True, gc=False):
    """A model, seed, snapshot, function or source."""

    id: str
    name: str
    key: RelationKey
    kind: str
    file: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    refs: tuple[RelationKey, ...] = ()
    sources: tuple[RelationKey, ...] = ()
    packed_columns: Raw = _NO_ITEMS
    project: str = ""
    """The folder of its dbt project. It and `file` start at the repo's root."""
    is_from_package: bool = False
    max_age_seconds: float | None = None
    """When it counts as overdue, if it says so itself. 0: never."""

    @property
    def columns(self) -> list[Column]:
        return msgspec.msgpack.decode(self.packed_columns, type=list[Column])

    @property
    def parents(self) -> tuple[RelationKey, ...]:
        return tuple(dict.fromkeys((*self.refs, *self.sources)))

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")


class Index(Struct, frozen=True):
    """Tests and columns are most of a manifest and are seldom needed, so they stay packed until asked for."""

    nodes: tuple[Node, ...] = ()
    sources: tuple[Node, ...] = ()
    checksums: dict[str, dict[str, str]] = {}
    """For each project, those of its own model files. A disabled model's is empty."""
    packed_tests: Raw = _NO_ITEMS

    @property
    def tests(self) -> list[Test]:
        return msgspec.msgpack.decode(self.packed_tests, type=list[Test])


def pack(items: list[Column] | list[Test]) -> Raw:
    return Raw(msgspec.msgpack.encode(items))


def merge_indexes(indexes: Sequence[Index]) -> Index:
    """Join the indexes of a repo's projects."""
    if len(indexes) == 1:
        return indexes[0]
    # A project that installs another as a package has its tests too. They are the owner's to run.
    owned = {
        (node.key, node.project) for index in indexes for node in index.nodes if not node.is_from_package
    }
    tests: dict[tuple[RelationKey | None, str], Test] = {}
    for test in (test for index in indexes for test in index.tests):
        if (test.on, test.check) not in tests or (test.on, test.project) in owned:
            tests[test.on, test.check] = test
    return Index(
        nodes=tuple(node for index in indexes for node in index.nodes),
        sources=tuple(source for index in indexes for source in index.sources),
        checksums={project: files for index in indexes for project, files in index.checksums.items()},
        packed_tests=pack(list(tests.values())),
    )


class ManifestError(Exception):
    """Says what is wrong with a manifest, as the end of a sentence about it."""


# The parts of manifest.json that we read.


class Metadata(Struct):
    dbt_schema_version: str
    project_id: str | None = None
    project_name: str | None = None


class NodeConfig(Struct):
    materialized: str | None = None
    type: Any = None
    freshness: Any = None
    meta: dict[str, Any] | None = None


class DocumentedColumn(Struct, gc=False):
    name: str
    data_type: str | None = None
    description: str | None = None


class Dependencies(Struct):
    nodes: tuple[str, ...] = ()


class Checksum(Struct):
    checksum: str = ""


class Resource(Struct):
    name: str
    resource_type: str
    package_name: str = ""
    original_file_path: str | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    description: str | None = None
    tags: tuple[str, ...] = ()
    meta: dict[str, Any] | None = None
    group: str | None = None
    attached_node: str | None = None
    columns: dict[str, DocumentedColumn] = {}
    config: NodeConfig = field(default_factory=NodeConfig)
    depends_on: Dependencies = field(default_factory=Dependencies)
    checksum: Checksum = field(default_factory=Checksum)

    @property
    def file(self) -> str:
        return (self.original_file_path or "").replace("\\", "/")

    @property
    def is_built_elsewhere(self) -> bool:
        """dbt mesh injects another project's models without a file. To this project they are sources."""
        return self.resource_type == "source" or self.original_file_path == ""


class Group(Struct):
    name: str
    owner: dict[str, Any] = {}


class Disabled(Struct):
    original_file_path: str = ""


class Manifest(Struct):
    """Its sections stay undecoded until the schema version has been checked."""

    metadata: Metadata
    nodes: Raw
    sources: Raw
    functions: Raw = Raw(b"{}")
    groups: Raw = Raw(b"{}")
    disabled: Raw = Raw(b"{}")


def index_manifest(content: bytes, project: str = "") -> Index:
    if content.startswith(b"version https://git-lfs"):
        raise ManifestError("is a pointer to Git LFS, which is not followed")
    try:
        return _index(msgspec.json.decode(content, type=Manifest), project)
    except msgspec.ValidationError as error:
        raise ManifestError(f"is not a dbt manifest ({error})") from None
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        raise ManifestError("is cut short, or is not JSON") from None


def _index(manifest: Manifest, project: str) -> Index:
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
    own = _own_package(manifest.metadata, {each.package_name for each in resources.values()})
    nodes = [_node(id, resources, keys, group_owners, project, own) for id in keys]
    return Index(
        nodes=tuple(node for node in nodes if node.kind != "source"),
        sources=tuple(node for node in nodes if node.kind == "source"),
        checksums={project: _checksums(manifest, resources.values(), own)},
        packed_tests=pack(_tests(resources, keys, project)),
    )


def _own_package(metadata: Metadata, packages: Collection[str]) -> str | None:
    # Before dbt 1.6, a manifest has only a hash of the project's name.
    by_id = {hashlib.md5(name.encode(), usedforsecurity=False).hexdigest(): name for name in packages}
    return metadata.project_name or by_id.get(metadata.project_id or "")


def _is_ephemeral(resource: Resource) -> bool:
    return resource.config.materialized == "ephemeral"


def _node(
    id: str,
    resources: Mapping[str, Resource],
    keys: Mapping[str, RelationKey],
    group_owners: Mapping[str, object],
    project: str,
    own_package: str | None,
) -> Node:
    resource = resources[id]
    parents = sorted(_parents(resource, resources) & keys.keys())
    columns = [
        Column(column.name, column.data_type or "", _first_line(column.description or ""))
        for column in resource.columns.values()
    ]
    return Node(
        id=id,
        name=resource.name,
        key=keys[id],
        kind=_kind(resource),
        file=resource.file and join(project, resource.file),
        description=(resource.description or "")[:_LONGEST_DESCRIPTION],
        tags=resource.tags,
        owners=_owners(resource, group_owners),
        refs=tuple(keys[parent] for parent in parents if not resources[parent].is_built_elsewhere),
        sources=tuple(keys[parent] for parent in parents if resources[parent].is_built_elsewhere),
        packed_columns=pack(columns),
        max_age_seconds=_max_age_seconds(resource),
        project=project,
        is_from_package=resource.package_name != own_package,
    )


def _parents(resource: Resource, resources: Mapping[str, Resource]) -> set[str]:
    """Return its dependencies, and those of any ephemeral model among them."""
    found: set[str] = set()
    waiting = list(resource.depends_on.nodes)
    while waiting:
        if (id := waiting.pop()) in resources and id not in found:
            found.add(id)
            if _is_ephemeral(resources[id]):
                waiting += resources[id].depends_on.nodes
    return found


def _kind(resource: Resource) -> str:
    if resource.is_built_elsewhere:
        return "source"
    if resource.resource_type == "function":
        return _FUNCTION_KINDS.get(str(resource.config.type), "udf")
    if resource.resource_type == "model":
        return resource.config.materialized or "view"
    return resource.resource_type


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= _LONGEST_COLUMN_NOTE else f"{line[:_LONGEST_COLUMN_NOTE]}…"


def _owners(resource: Resource, group_owners: Mapping[str, object]) -> tuple[str, ...]:
    meta = (resource.meta or {}) | (resource.config.meta or {})
    for_dagster = meta["dagster"].get("owners") if isinstance(meta.get("dagster"), dict) else None
    named = for_dagster or meta.get("owners") or meta.get("owner") or group_owners.get(resource.group or "")
    return tuple(name for name in (named if isinstance(named, list) else [named]) if isinstance(name, str))


def _tests(resources: Mapping[str, Resource], keys: Mapping[str, RelationKey], project: str) -> list[Test]:
    tests, taken = [], set()
    for id, each in sorted(resources.items()):
        if each.resource_type == "test":
            on, check = _subject(each, keys), re.sub(r"\W", "_", each.name, flags=re.ASCII)
            while (on, check) in taken:
                check += "_"
            taken.add((on, check))
            tests.append(Test(id, each.name, check, on, project))
    return tests


def _subject(test: Resource, keys: Mapping[str, RelationKey]) -> RelationKey | None:
    # Where dbt names no subject, a generic test's own model is the last of its dependencies.
    candidates = [test.attached_node] if test.attached_node else reversed(test.depends_on.nodes)
    return next((keys[id] for id in candidates if id in keys), None)


def _checksums(manifest: Manifest, resources: Iterable[Resource], own_package: str | None) -> dict[str, str]:
    models = [each for each in resources if each.resource_type == "model"]
    disabled = msgspec.json.decode(manifest.disabled, type=dict[str, list[Disabled]] | None) or {}
    return {each.original_file_path.replace("\\", "/"): "" for same in disabled.values() for each in same} | {
        model.file: model.checksum.checksum for model in models if model.package_name == own_package
    }


def _max_age_seconds(resource: Resource) -> float | None:
    """Read `meta.fsc_overdue_after`, or a model's `freshness`. A value that makes no sense is ignored."""
    own = ((resource.meta or {}) | (resource.config.meta or {})).get("fsc_overdue_after")
    freshness = resource.config.freshness
    if resource.resource_type == "source" or not (own or freshness):
        return None
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        if own:
            return 0 if own == "never" else parse_duration(own).total_seconds()
        # dbt may leave a model alone for `build_after`, so it is late only after a second such period.
        limit = freshness["build_after"]
        return 2 * parse_duration(f"{limit['count']} {limit['period']}").total_seconds() or None
    return None
