"""The dbt command that builds exactly the assets and checks that a person picked."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from fsc_orchestration.dbt.commands import Command
from fsc_orchestration.dbt.nodes import ROUTINE_KINDS, Index, Node, Test
from fsc_orchestration.dbt.relations import RelationKey


def build_command(index: Index, keys: Collection[RelationKey], tests: Iterable[Test]) -> Command:
    # A name alone would also pick a folder of that name, and every version of a model.
    nodes = [
        f"fqn:{_pattern(node.name)},file:{_pattern(PurePosixPath(node.file).name)}"
        for node in _with_routines(index, keys)
    ]
    checks = [f"fqn:{_pattern(test.name)},resource_type:test" for test in tests]
    return Command(("build", "--indirect-selection", "empty", "--select", *nodes, *checks))


def _with_routines(index: Index, keys: Collection[RelationKey]) -> list[Node]:
    by_key = {node.key: node for node in index.nodes}
    chosen: dict[RelationKey, Node] = {}
    waiting = sorted(keys)
    while waiting:
        if (key := waiting.pop()) not in chosen:
            chosen[key] = by_key[key]
            waiting += (ref for ref in by_key[key].refs if by_key[ref].kind in ROUTINE_KINDS)
    return list(chosen.values())


def _pattern(name: str) -> str:
    """Spaces, commas and the like mean something in a selector, so a wildcard stands in for each."""
    return re.sub(r"[^\w.-]", "?", name)
