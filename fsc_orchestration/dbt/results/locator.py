"""Finding the model, source or test in a manifest that a name in dbt's log stands for."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.parser import Index, Node, RelationKey, Test, relation_key
from fsc_orchestration.dbt.results.log_parser import LogParser, Result
from fsc_orchestration.ledger.node_results import Status

Name = TypeVar("Name", bound=Hashable)
Thing = TypeVar("Thing")


class _Match(NamedTuple):
    key: RelationKey | None
    name: str
    """What the result is stored under."""
    node_name: str
    """What dbt's messages call it."""


class Locator:
    def __init__(self, index: Index) -> None:
        folders = sorted({node.project for node in (*index.nodes, *index.sources)})
        self._projects = [_Project(index, folder) for folder in folders]

    def results_of(self, log: LogParser, env: Mapping[str, str]) -> list[Result]:
        """Give each result its relation and dbt's message. An unknown or ambiguous name gets no relation."""
        results = list(log.results.values())
        matches = [[project.match(result) for result in results] for project in self._projects]
        # A name that several projects have is taken for that of the one which knows the most of this log.
        scores = [sum(map(bool, of_project)) for of_project in matches]
        found = []
        for number, result in enumerate(results):
            scored = [(score, m) for score, own in zip(scores, matches, strict=True) if (m := own[number])]
            best = {match for score, match in scored if score == max(score for score, _ in scored)}
            match = best.pop() if len(best) == 1 else _Match(None, result.name, result.name.split(".")[-1])
            is_trouble = result.status in {Status.FAILED, Status.WARNED}
            message = log.message_about(match.node_name, env) if is_trouble else None
            found.append(replace(result, key=match.key, name=match.name, message=message))
        return found


class _Project:
    def __init__(self, index: Index, folder: str) -> None:
        self._index, self._folder = index, folder
        self._nodes = [node for node in index.nodes if node.project == folder]

    def match(self, result: Result) -> _Match | None:
        if result.is_freshness:
            source = self._sources.get(result.name.lower())
            return _Match(source.key, result.name, source.name) if source else None
        if result.is_test:
            test = self._tests.get(result.name)
            return _Match(test.on, test.check, test.name) if test else None
        *place, identifier = result.name.rsplit(".", 2)
        database, schema = [None, None, *place][-2:]
        printed = relation_key(database, schema, identifier)
        # dbt Core prints a skipped model under its name, and all else under its alias.
        node = self._by_name.get(printed) if result.status is Status.SKIPPED else None
        node = node or self._by_alias.get(printed)
        return _Match(node.key, result.name, node.name) if node else None

    @cached_property
    def _by_alias(self) -> dict[RelationKey, Node]:
        nodes = self._nodes
        # dbt leaves out the database when it is the target's own, which is the one that most nodes are in.
        usual = Counter(node.key[0] for node in nodes).most_common(1)
        in_usual = {node.key[-2:]: node for node in nodes if node.key[0] == usual[0][0]}
        return _unambiguous((node.key[-2:], node) for node in nodes) | in_usual | {n.key: n for n in nodes}

    @cached_property
    def _by_name(self) -> dict[RelationKey, Node]:
        return _unambiguous(
            ((*schema, node.name.lower()), node) for node in self._nodes for schema in (node.key[-2:-1], ())
        )

    @cached_property
    def _tests(self) -> dict[str, Test]:
        own = (test for test in self._index.tests if test.project == self._folder)
        return _unambiguous((test.name, test) for test in own if test.on)

    @cached_property
    def _sources(self) -> dict[str, Node]:
        """dbt Core prints a source's table by its name, and Fusion by its identifier."""
        return _unambiguous(
            (f"{source.id.split('.')[2]}.{table}".lower(), source)
            for source in self._index.sources
            if source.project == self._folder
            for table in {source.name.lower(), source.key[-1]}
        )


def _unambiguous[Name: Hashable, Thing](pairs: Iterable[tuple[Name, Thing]]) -> dict[Name, Thing]:
    listed = list(pairs)
    uses = Counter(name for name, _ in listed)
    return {name: thing for name, thing in listed if uses[name] == 1}
