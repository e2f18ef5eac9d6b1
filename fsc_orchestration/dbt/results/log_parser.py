"""Reading dbt's result for each node from its printed output, a chunk at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import Index, RelationKey, dotted, relation_key
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.text import hide_secrets

MOST_NAMES = 500


class Status(StrEnum):
    BUILT = "built"
    PASSED = "passed"
    WARNED = "warned"
    FAILED = "failed"
    SKIPPED = "skipped"


class Result(Struct, frozen=True, kw_only=True):
    name: str
    """A test's name, or a relation as dbt printed it."""
    status: Status
    is_test: bool = False
    key: RelationKey | None = None
    """The asset that was built or tested. None: the manifest does not know it."""
    seconds: float | None = None
    finished_at: datetime | None = None
    """When GitHub logged it. Where runs overlap, the one that ends last may hold the older result."""

    @property
    def label(self) -> str:
        return dotted(self.key) if self.key and not self.is_test else self.name


def consequences(
    results: Iterable[Result], lineage: Lineage, repo: str, unreached: Iterable[RelationKey] = ()
) -> Diagnosis:
    """`unreached` are models that the run should have built, and that dbt never came to."""
    unbuilt = [result for result in results if result.status in {Status.FAILED, Status.SKIPPED}]
    models = [result for result in unbuilt if not result.is_test]
    missed = sorted(unreached)
    stale = [result.label for result in models if result.status is Status.SKIPPED] + list(map(dotted, missed))
    readers = lineage.repos_downstream([*(result.key for result in models if result.key), *missed])
    return Diagnosis(
        failed=tuple(result.label for result in unbuilt if result.status is Status.FAILED)[:MOST_NAMES],
        stale=tuple(stale[:MOST_NAMES]),
        readers=tuple(sorted(readers - {repo})),
    )


MOST_RESULTS = 100_000
_LONGEST_LINE, _EXCERPT_BYTES, _ERROR_LINES, _ERROR_CHARACTERS = 2_000, 8_000, 6, 600

# It begins with plain text, which the regex engine finds far faster than a class of characters.
_RESULT = re.compile(
    rb" of \d{1,9} (?:"
    rb"(?P<built>OK (?:created|loaded|snapshotted))"
    rb"|(?P<broken>ERROR (?:creating|loading|snapshotting)|PARTIALLY created)"
    rb"|(?P<skipped>SKIP (?:relation|function))|(?P<passed>PASS)|(?P<warned>WARN \d+)"
    rb"|(?P<failed>FAIL \d+|ERROR(?! creating ))"
    rb") (?!batch |hook: |(?:STALE )?freshness of )(?P<what>[^\n\[]{1,600}) \[(?P<outcome>[^\n]{1,300})"
)
_STATUSES = {
    "built": Status.BUILT,
    "broken": Status.FAILED,
    "skipped": Status.SKIPPED,
    "passed": Status.PASSED,
    "warned": Status.WARNED,
    "failed": Status.FAILED,
}
_SECONDS = re.compile(rb" in (\d{1,9}\.\d+)s\]")
_GITHUB_TIME = re.compile(rb"(?:\xef\xbb\xbf)?(\d{4}-\d\d-\d\dT[\d:.]+Z) ")
_TARGET = re.compile(rb"Concurrency: \d+ threads \(target='([^'\n]{1,200})'\)")
# Where an explanation begins, most telling first. The last is GitHub's, for a step that is not dbt's.
_ERROR_MARKS = (
    b"Error in model ",
    b"Error in seed ",
    b"Error in snapshot ",
    b"Failure in ",
    b"Error in test ",
    b"Encountered an error",
    b"Error: ",
    b"##[error]",
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TIMES = re.compile(r"^\ufeff?(?:\d{4}-\d\d-\d\dT[\d:.]+Z ?)?(?:\d\d:\d\d:\d\d[\d.]* *)?(?:##\[error\])?")


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


class LogText:
    """`target` leaves out what dbt built for any other target, where the names mean other relations."""

    def __init__(self, target: str | None = None) -> None:
        self.results: dict[tuple[bool, str], Result] = {}
        """In the order of the log. Where dbt came to a node twice, the last time counts."""
        self._target, self._on_target = target, True
        self._unfinished = b""
        self._excerpts: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> None:
        whole, newline, rest = (self._unfinished + chunk).rpartition(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        lines = whole + newline
        self._keep_excerpts(lines)
        start = 0
        for announced in _TARGET.finditer(lines) if self._target else ():
            self._read(lines[start : announced.start()])
            start, self._on_target = announced.end(), announced[1].decode(errors="replace") == self._target
        self._read(lines[start:])

    def end(self) -> None:
        self.feed(b"\n")

    def error(self, env: Mapping[str, str]) -> str | None:
        """The first paragraph of the most telling error."""
        excerpt = next((self._excerpts[mark] for mark in _ERROR_MARKS if mark in self._excerpts), b"")
        # Secrets go before anything is cut short, or half of one could remain.
        text = hide_secrets(without_colours(excerpt.decode(errors="replace")), env)
        lines: list[str] = []
        for printed in text.splitlines()[:_ERROR_LINES]:
            line = _TIMES.sub("", printed).strip()
            if not line or (lines and ("##[" in printed or line.startswith("Done. PASS="))):
                break
            lines.append(line)
        return "\n".join(lines)[:_ERROR_CHARACTERS] or None

    def _keep_excerpts(self, lines: bytes) -> None:
        for mark in _ERROR_MARKS:
            if (kept := self._excerpts.get(mark)) is not None:
                self._excerpts[mark] = kept + lines[: _EXCERPT_BYTES - len(kept)]
            elif (at := lines.find(mark)) >= 0:
                start = max(lines.rfind(b"\n", 0, at) + 1, at - _LONGEST_LINE)
                self._excerpts[mark] = lines[start : start + _EXCERPT_BYTES]

    def _read(self, lines: bytes) -> None:
        for match in _RESULT.finditer(lines) if self._on_target else ():
            verb = next(name for name in _STATUSES if match[name])
            words = match["what"].decode(errors="replace").rstrip(". ").partition(" due to ")[0].split()
            if not words or len(self.results) >= MOST_RESULTS:
                continue
            is_test, took = verb in {"passed", "warned", "failed"}, _SECONDS.search(match["outcome"])
            self.results[is_test, words[-1]] = Result(
                name=words[-1],
                status=_STATUSES[verb],
                is_test=is_test,
                seconds=float(took[1]) if took else None,
                finished_at=_logged_at(lines, match.start()),
            )


def _logged_at(lines: bytes, position: int) -> datetime | None:
    """Return the time that GitHub wrote at the start of the line that holds `position`."""
    start = lines.rfind(b"\n", 0, position) + 1
    stamp = _GITHUB_TIME.match(lines, start)
    try:
        return datetime.fromisoformat(stamp[1].decode()) if stamp else None
    except ValueError:
        return None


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
