"""Matching the names in a log to a repo's assets."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from fsc_orchestration.dbt.nodes import Index
from fsc_orchestration.dbt.relations import RelationKey, relation_key
from fsc_orchestration.dbt.results import Result, Status


def locate(results: Iterable[Result], index: Index) -> list[Result]:
    """Give each result its asset. A name that could mean two assets, or none, is left without one."""
    # dbt leaves out the database when it is the target's own, which is the one that most nodes are in.
    usual = Counter(node.key[0] for node in index.nodes).most_common(1)
    in_usual = {node.key[-2:]: node.key for node in index.nodes if node.key[0] == usual[0][0]}
    by_alias = _unambiguous((node.key[-2:], node.key) for node in index.nodes) | in_usual
    by_alias |= {node.key: node.key for node in index.nodes}
    # A skipped model is printed under its name, and all else under its alias.
    by_name = _unambiguous(((*node.key[-2:-1], node.name.lower()), node.key) for node in index.nodes)
    by_name |= _unambiguous(((node.name.lower(),), node.key) for node in index.nodes)
    tested = None
    located = []
    for result in results:
        if not result.is_test:
            *place, identifier = result.name.rsplit(".", 2)
            database, schema = [None, None, *place][-2:]
            printed = relation_key(database, schema, identifier)
            key = (result.status is Status.SKIPPED and by_name.get(printed)) or by_alias.get(printed)
        elif result.status is Status.PASSED:
            continue  # Most of a log, and nothing is recorded of them.
        else:
            tested = tested or _unambiguous(((test.name,), test.on) for test in index.tests if test.on)
            key = tested.get((result.name,))
        located.append(replace(result, key=key))
    return located


def _unambiguous(pairs: Iterable[tuple[tuple[str, ...], RelationKey]]) -> dict[tuple[str, ...], RelationKey]:
    distinct = set(pairs)
    uses = Counter(name for name, _ in distinct)
    return {name: key for name, key in distinct if uses[name] == 1}
