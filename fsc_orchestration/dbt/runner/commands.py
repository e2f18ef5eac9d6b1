"""The dbt commands of a row, and those that build a selection of assets."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import ROUTINE_KINDS, Index, Node, RelationKey, Test
from fsc_orchestration.schedules.model import Mistake, quoted

MAX_CELL_CHARACTERS = 20_000
VERBS = ("build", "run", "test", "seed", "snapshot", "run-operation", "source", "clone", "compile")
_ADVICE_BY_VERB = {
    "deps": "Leave it out: `fsc prepare` installs the packages.",
    "cd": "To choose a project, add --project-dir FOLDER to each dbt command.",
    "retry": "Use the retries column: each run starts with an empty target folder.",
}
# They would hide dbt's events from us, or make runs share a folder.
_RESERVED = {"--log-format", "--log-level", "--quiet", "-q", "--no-write-json", "--target-path"}
_PIECE = re.compile(
    r"""(?P<single>'[^']*')|(?P<double>"(?:\\.|[^"\\])*")|(?P<joined>\\\r?\n)|\\.
    |(?P<end>&&|[;\r\n])|(?P<shell>[|&<>`]|\$[\w({])|(?P<curly>[\u2018\u2019\u201c\u201d\u2013\u2014])|.""",
    re.DOTALL | re.VERBOSE,
)
_EXPANSION = re.compile(r"(?<!\\)(?:\$[A-Za-z_({]|`)")
_NO_SHELL = "Join commands with &&, and read variables with env_var() in the project."


class Command(NamedTuple):
    words: tuple[str, ...]
    """What follows `dbt`."""

    def __str__(self) -> str:
        return shlex.join(("dbt", *self.words))

    def option(self, *names: str) -> str | None:
        """Give the value of an option, written `--name value` or `--name=value`. The last one counts."""
        found = None
        for word, following in pairwise((*self.words, "")):
            name, equals, value = word.partition("=")
            if name in names:
                found = value if equals else following
        return found

    def without(self, name: str) -> Command:
        """Remove an option and its value."""
        pairs = pairwise(("", *self.words))
        return Command(tuple(word for before, word in pairs if name not in (before, word.partition("=")[0])))

    def mapping(self, name: str) -> dict[str, Any]:
        """Give the value of an option that holds YAML."""
        if (text := self.option(name)) is None:
            return {}
        import yaml

        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError, ValueError, RecursionError:
            value = None
        if not isinstance(value, dict):
            raise Mistake(
                f"{name} has {quoted(text)}, which is not a YAML mapping.",
                f"Put it in single quotes, as in {name} '{{\"days\": 3}}'.",
            )
        return value


def parse_commands(cell: str) -> list[Command]:
    """Split a row's dbt cell into commands. Raises Mistake."""
    if len(cell) > MAX_CELL_CHARACTERS:
        raise Mistake(f"The dbt command is over {MAX_CELL_CHARACTERS:,} characters long.", "Use a selector.")
    commands = [_command(text) for text in _split(cell) if text.strip()]
    if not commands:
        raise Mistake("The dbt cell has no command.", "Write one, such as `build -s tag:core`.")
    return commands


def _split(cell: str) -> Iterator[str]:
    text = ""
    for piece in _PIECE.finditer(cell.replace("\N{NO-BREAK SPACE}", " ")):
        kind = piece.lastgroup
        if kind == "shell" or "${{" in piece[0] or (kind == "double" and _EXPANSION.search(piece[0])):
            raise Mistake(f"The dbt command has {quoted(piece[0])}, but it runs without a shell.", _NO_SHELL)
        if kind == "curly":
            raise Mistake(
                f"The dbt command has the typographic {piece[0]}.", "Retype it with plain quotes and hyphens."
            )
        if kind == "end":
            yield text
            text = ""
        else:
            text += " " if kind == "joined" else piece[0]
    yield text


def _command(text: str) -> Command:
    try:
        words = shlex.split(text)
    except ValueError:
        raise Mistake(f"A quote is never closed in {quoted(text.strip())}.", "Close it.") from None
    command = Command(tuple(words[1:] if words[0] == "dbt" else words))
    first = next(iter(command.words), "")
    # Global flags, such as --warn-error, may come before the verb.
    if not any(word in VERBS for word in (command.words if first.startswith("-") else [first])):
        raise Mistake(
            f"{quoted(text.strip())} is not a dbt command that a row can run.",
            _ADVICE_BY_VERB.get(first, f"Begin with one of {', '.join(VERBS)}."),
        )
    if reserved := _RESERVED.intersection(word.partition("=")[0] for word in command.words):
        raise Mistake(f"{min(reserved)} cannot be used in a row's dbt command.", "Leave it out.")
    selection = command.option("-s", "--select", "-m", "--models", "--model", "--selector")
    if selection is not None and (not selection.strip() or selection.startswith("-")):
        raise Mistake(f"{quoted(text.strip())} has an empty selection.", "Say what to select.")
    if (folder := command.option("--project-dir")) is not None and (not folder or folder.startswith("-")):
        raise Mistake(f"{quoted(text.strip())} has an empty --project-dir.", "Name the project's folder.")
    command.mapping("--vars")
    command.mapping("--args")
    return command


def plan_builds(
    lineage: Lineage, keys: Collection[RelationKey], tests: Iterable[Test]
) -> list[tuple[str, Command]]:
    """Return (repo, command) pairs in dependency order. A repo recurs if another must build in between."""
    parents = {
        key: [each for each in lineage.parents(lineage.built[key].node) if each in keys] for key in keys
    }
    rounds: dict[RelationKey, int] = {}
    for key in TopologicalSorter(parents).static_order():
        built = lineage.built[key]
        # dbt keeps the order of refs by itself, but knows nothing of what lies behind a source.
        rounds[key] = max(
            (
                rounds[each] + (each not in built.node.refs or lineage.built[each].project != built.project)
                for each in parents[key]
            ),
            default=0,
        )
    builds: dict[tuple[int, str, str], tuple[list[RelationKey], list[Test]]] = defaultdict(lambda: ([], []))
    for key, number in rounds.items():
        builds[number, *lineage.built[key].project][0].append(key)
    for test in tests:
        if test.on:
            repo, node = lineage.built[test.on]
            # Another project's test of this model must wait until it is built.
            number = rounds.get(test.on, 0) + (test.project != node.project)
            builds[number, repo, test.project][1].append(test)
    return [
        (repo, _build_command(lineage.indexes[repo], project, *builds[number, repo, project]))
        for number, repo, project in sorted(builds)
    ]


def _build_command(
    index: Index, project: str, keys: Collection[RelationKey], tests: Iterable[Test]
) -> Command:
    # A name alone would also pick a folder of that name, and every version of a model.
    nodes = [
        f"fqn:{_pattern(node.name)},file:{_pattern(PurePosixPath(node.file).name)}"
        for node in _with_routines((node for node in index.nodes if node.project == project), keys)
    ]
    checks = [f"fqn:{_pattern(test.name)},resource_type:test" for test in tests]
    where = ["--project-dir", project] if project else []
    return Command(("build", "--indirect-selection", "empty", "--select", *nodes, *checks, *where))


def _with_routines(nodes: Iterable[Node], keys: Collection[RelationKey]) -> list[Node]:
    by_key = {node.key: node for node in nodes}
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
