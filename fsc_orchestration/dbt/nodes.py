"""The little that we keep of a manifest. Stored on disk: raise `index.FORMAT` after a change here."""

import msgspec
from msgspec import Raw, Struct

from fsc_orchestration.dbt.relations import RelationKey

ROUTINE_KINDS = frozenset({"udf", "udaf", "udtf", "procedure"})
_NO_ITEMS = Raw(b"\x90")  # An empty list, in MessagePack.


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
    checksums: dict[str, str] = {}
    """The project's own model files. A disabled model's is empty."""
    packed_tests: Raw = _NO_ITEMS

    @property
    def tests(self) -> list[Test]:
        return msgspec.msgpack.decode(self.packed_tests, type=list[Test])


def pack(items: list[Column] | list[Test]) -> Raw:
    return Raw(msgspec.msgpack.encode(items))
