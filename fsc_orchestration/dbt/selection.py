"""The dbt commands that build exactly the assets and checks that a person picked."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter
from pathlib import PurePosixPath

from fsc_orchestration.dbt.commands import Command
from fsc_orchestration.dbt.lineage import Lineage
from fsc_orchestration.dbt.nodes import ROUTINE_KINDS, Index, Node, Test
from fsc_orchestration.dbt.relations import RelationKey


def plan_builds(
    lineage: Lineage, keys: Collection[RelationKey], tests: Iterable[Test]
) -> list[tuple[str, Command]]:
    """Give each repo's command, in order. A repo comes again where it reads what another builds meanwhile."""
    parents = {
        key: [each for each in lineage.parents(lineage.built[key].node) if each in keys] for key in keys
    }
    rounds: dict[RelationKey, int] = {}
    for key in TopologicalSorter(parents).static_order():
        repo, node = lineage.built[key]
        # dbt keeps the order of refs by itself, but knows nothing of what lies behind a source.
        rounds[key] = max(
            (
                rounds[each] + (each not in node.refs or lineage.built[each].repo != repo)
                for each in parents[key]
            ),
            default=0,
        )
    builds: dict[tuple[int, str], tuple[list[RelationKey], list[Test]]] = defaultdict(lambda: ([], []))
    for key, number in rounds.items():
        builds[number, lineage.built[key].repo][0].append(key)
    for test in tests:
        if test.on:
            builds[rounds.get(test.on, 0), lineage.built[test.on].repo][1].append(test)
    return [(repo, _command(lineage.indexes[repo], *builds[number, repo])) for number, repo in sorted(builds)]


def _command(index: Index, keys: Collection[RelationKey], tests: Iterable[Test]) -> Command:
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
