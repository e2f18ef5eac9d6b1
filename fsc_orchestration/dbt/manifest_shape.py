"""The fields that we read from manifest.json. They are alike in every version from dbt 1.4 on."""

from typing import Any

from msgspec import Raw, Struct, field


class Metadata(Struct):
    dbt_schema_version: str
    project_id: str | None = None


class Settings(Struct):
    materialized: str | None = None
    type: Any = None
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
    original_file_path: str = ""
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
    config: Settings = field(default_factory=Settings)
    depends_on: Dependencies = field(default_factory=Dependencies)
    checksum: Checksum = field(default_factory=Checksum)

    @property
    def file(self) -> str:
        return self.original_file_path.replace("\\", "/")


class Group(Struct):
    name: str
    owner: dict[str, Any] = {}


class Disabled(Struct):
    original_file_path: str = ""


class Envelope(Struct):
    """The nodes wait until the version is known to be one that we can read."""

    metadata: Metadata
    nodes: Raw
    sources: Raw
    functions: Raw = Raw(b"{}")
    groups: Raw = Raw(b"{}")
    disabled: Raw = Raw(b"{}")
