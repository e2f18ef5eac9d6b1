"""Reading results and errors from what dbt prints: Core's text and JSON, Fusion and dbt 2."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from enum import IntEnum
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.parser import RelationKey, dotted
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.text import hide_secrets, without_terminal_codes

MOST_RESULTS, _MOST_MESSAGES = 100_000, 1_000
_LONGEST_LINE, _MESSAGE_LINES, _LONGEST_MESSAGE = 20_000, 6, 600
MASK = "***"
"""What GitHub prints in place of a secret's value, which may be a target's or a schema's name."""


class Result(Struct, frozen=True, kw_only=True):
    name: str
    """A test's name, a relation as dbt printed it, or the `source.table` whose freshness was checked."""
    status: Status
    is_test: bool = False
    is_freshness: bool = False
    key: RelationKey | None = None
    """The relation that was built or tested. None: the manifest does not know it."""
    seconds: float | None = None
    finished_at: datetime | None = None
    """When GitHub logged it. Where runs overlap, the one that ends last may hold the older result."""
    failing_rows: int | None = None
    message: str | None = None

    @property
    def label(self) -> str:
        return dotted(self.key) if self.key and not self.is_test else self.name


class _Rank(IntEnum):
    """How well a message explains a failed run, best first."""

    MODEL = 0
    TEST = 1
    DBT = 2
    OTHER_PROGRAM = 3
    RUNNER = 4
    WARNING = 5


# Most of a long log is SQL and other programs' output. Only lines with one of these are looked at.
_WORTH_READING = re.compile(
    rb" of \d{1,9} [A-Z]|dbt[-= ]|\"msg\"|rror|ERROR|WARN|Warn|Fail|fail|Succeeded|Passed|Skipped|Reused"
    rb"|Stale|target|Nothing to do"
)
_PREFIX = re.compile(
    r"\ufeff?(?:(?P<github>\d{4}-\d\d-\d\dT[\d:.]+Z) ?)?(?P<dbt>\d\d:\d\d:\d\d[\d.]*(?: \[\w+ ?\]:)? *)?"
)
_BANNER = re.compile(r"Running with dbt=|^dbt-(?:fusion|oss|core) \d")
_COMMAND = re.compile(r"^##\[group\]Run .*\bdbt .*\b(?:run|build|seed|snapshot)(?: |$)")
_TARGET = re.compile(r"(?:^Concurrency: \d+ threads \(target=|^Finished '[\w -]+'.* target )'([^']{1,200})'")

_CORE_RESULT = re.compile(
    r"\d of \d{1,9} (?:"
    r"(?P<built>OK (?:created|loaded|snapshotted)|REUSED)"
    r"|(?P<broken>ERROR (?:creating|loading|snapshotting)|PARTIALLY created)"
    r"|(?P<skipped>SKIP (?:relation|function))|(?P<passed>PASS)|(?P<warned>WARN)"
    r"|(?P<failed>FAIL|ERROR STALE|ERROR(?! creating ))"
    r")(?: (?P<rows>\d{1,15})(?= \S+ \.* ?\[))? (?!batch |hook: )(?P<freshness>freshness of )?"
    r"(?P<what>[^\[]{1,600}) \[(?P<outcome>.{1,300})"
)
_CORE_STATUSES = {
    "built": Status.BUILT,
    "broken": Status.FAILED,
    "skipped": Status.SKIPPED,
    "passed": Status.PASSED,
    "warned": Status.WARNED,
    "failed": Status.FAILED,
}
# Fusion's previews put the duration before the node, and dbt 2 puts it last.
_FUSION_RESULT = re.compile(
    r"(?P<verb>Succeeded|Reused|Passed|Warned|Failed|Stale|Skipped) (?:\[(?P<took>[^\]]{1,20})\] )?"
    r"(?P<kind>model|seed|snapshot|function|test|unit_test|source) +(?P<name>[^\s']{1,600})"
    r"(?(took)|.* \[\d+ of \d+(?P<outcome>[^\]]{0,40}\]))"
)
_FUSION_STATUSES = {
    "Succeeded": Status.BUILT,
    "Reused": Status.BUILT,  # dbt found that nothing it reads has changed.
    "Passed": Status.PASSED,
    "Warned": Status.WARNED,
    "Failed": Status.FAILED,
    "Stale": Status.FAILED,
    "Skipped": Status.SKIPPED,
}
_FUSION_ROWS = re.compile(r"Test (?:failed|warned) \((\d{1,15}) failed row\(s\)\): (\S+)")
_FUSION_FILE = re.compile(r"--> ([^\s:]+\.(?:sql|py|csv))")
_SECONDS = re.compile(r"(?:^| )(\d{1,9}\.\d+)s\]?$")

_NODE_HEADING = re.compile(
    r"(?:(?P<error>Error|Failure|\[ERROR\]:)|Warning|\[WARNING\]:) in "
    r"(?P<kind>model|seed|snapshot|function|test|unit_test|source) (?P<name>[^\s:]+)"
)
_OTHER_HEADINGS = (
    (_Rank.MODEL, re.compile(r"^\[error\] |^error: dbt\d")),  # Fusion's, whose next line names the file.
    (
        _Rank.DBT,
        re.compile(r"Encountered an error|^>\w+ Error|failed for the following reason"),
    ),
    (_Rank.OTHER_PROGRAM, re.compile(r"Error: ")),
    (_Rank.RUNNER, re.compile(r"^##\[error\]")),
)


class _Info(Struct):
    msg: str = ""
    level: str = ""


class _JsonLine(_Info):
    """dbt 1.4 moved the message under `info`."""

    info: _Info | None = None


class LogParser:
    """Takes one job's log in chunks. With `target`, it passes over dbt commands that ran on any other."""

    def __init__(self, target: str | None = None) -> None:
        self.results: dict[tuple[bool, str], Result] = {}
        """In the order of the log. Where dbt came to a node twice, the last time counts."""
        self._target = target
        self._unfinished_line = b""
        self._logged_at: str | None = None
        # Fusion names its target last, so a command's results wait for the command's end.
        self._command_results: dict[tuple[bool, str], Result] = {}
        self._is_on_target = True
        self._shows_dbt = self._is_understood = False
        self._errors: dict[_Rank, list[str]] = {}
        self._messages: dict[str, list[str]] = {}
        self._open_message: list[str] | None = None

    @property
    def is_unreadable(self) -> bool:
        """Whether dbt ran, and the log does not show what it did."""
        return self._shows_dbt and not self._is_understood

    def feed(self, chunk: bytes) -> None:
        whole, newline, rest = (self._unfinished_line + chunk).rpartition(b"\n")
        self._unfinished_line = rest[-_LONGEST_LINE:]
        lines, start = whole + newline, 0
        while start < len(lines):
            if self._open_message is None:
                if not (found := _WORTH_READING.search(lines, start)):
                    return
                start = lines.rfind(b"\n", 0, found.start()) + 1
            end = lines.index(b"\n", start)
            self._read_raw_line(lines[max(start, end - _LONGEST_LINE) : end].decode(errors="replace"))
            start = end + 1

    def read_event(self, text: str) -> None:
        """Take the text of one of dbt's structured events."""
        for number, line in enumerate(without_terminal_codes(text).split("\n")):
            self._read_line(line.strip(), starts_event=number == 0)

    def end(self) -> None:
        self.feed(b"\n")
        self._end_command()

    def error(self, env: Mapping[str, str]) -> str | None:
        """Return the message that best explains a failure."""
        return _redacted(self._errors[min(self._errors)], env) if self._errors else None

    def message_about(self, node_name: str, env: Mapping[str, str]) -> str | None:
        """Return dbt's error or warning for a model or test, by its name in the project."""
        return _redacted(self._messages[node_name], env) if node_name in self._messages else None

    def _read_raw_line(self, raw: str) -> None:
        line = without_terminal_codes(raw)
        prefix = _PREFIX.match(line)
        assert prefix
        text, self._logged_at = line[prefix.end() :].strip(), prefix["github"]
        if text.startswith("{"):
            with suppress(msgspec.DecodeError):
                event = msgspec.json.decode(text, type=_JsonLine)
                if (info := event.info or event).level != "debug":
                    self.read_event(info.msg)
                return
        self._read_line(text, starts_event=bool(prefix["dbt"]))

    def _read_line(self, line: str, *, starts_event: bool) -> None:
        message, self._open_message = self._open_message, None
        if result := _core_result(line) or _fusion_result(line):
            self._add_result(result)
        elif _BANNER.search(line):
            self._end_command()
            self._shows_dbt, self._is_on_target = True, True
        elif named := _TARGET.search(line):
            self._note_target(named[1], comes_last=line.startswith("Finished"))
        elif counted := _FUSION_ROWS.search(line):
            self._add_failing_rows(counted[2], int(counted[1]), line)
        elif heading := _NODE_HEADING.search(line):
            is_test = heading["kind"] in {"test", "unit_test", "source"}
            rank = (_Rank.TEST if is_test else _Rank.MODEL) if heading["error"] else _Rank.WARNING
            self._start_message(line, rank, heading["name"])
        elif message and _continues(message, line, starts_event):
            message.append(line)
            self._open_message = message
            if file := _FUSION_FILE.search(line):
                self._keep_message(PurePosixPath(file[1]).stem, message)
        elif other := [rank for rank, pattern in _OTHER_HEADINGS if pattern.search(line)]:
            self._start_message(line.removeprefix("##[error]").lstrip(">"), other[0])
        elif "Nothing to do" in line:
            self._is_understood = True
        elif _COMMAND.search(line):
            self._shows_dbt = True

    def _add_result(self, result: Result) -> None:
        self._is_understood = True
        if len(self.results) + len(self._command_results) < MOST_RESULTS:
            with suppress(ValueError):
                result = replace(result, finished_at=datetime.fromisoformat(self._logged_at or ""))
            self._command_results[result.is_test, result.name] = result

    def _add_failing_rows(self, test: str, rows: int, line: str) -> None:
        for results in (self._command_results, self.results):
            if known := results.get((True, test)):
                results[True, test] = replace(known, failing_rows=rows)
                self._start_message(
                    line, _Rank.TEST if known.status is Status.FAILED else _Rank.WARNING, test
                )
                self._open_message = None
                return

    def _note_target(self, printed: str, *, comes_last: bool) -> None:
        if not comes_last:
            self._end_command()
        # A masked target could be ours, so its results count.
        self._is_on_target = self._target in {None, printed} or MASK in printed
        if comes_last:
            self._end_command()

    def _end_command(self) -> None:
        if self._is_on_target:
            self.results |= self._command_results
        self._command_results = {}

    def _start_message(self, line: str, rank: _Rank, node_name: str | None = None) -> None:
        self._open_message = message = [line]
        self._is_understood |= rank <= _Rank.DBT
        first = self._errors.get(rank)
        # Since dbt 1.9, a bare "Failure in model" comes before the heading that has the error under it.
        follows_bare_heading = first and len(first) == 1 and f" {node_name} " in first[0]
        if rank is not _Rank.WARNING and (first is None or follows_bare_heading):
            self._errors[rank] = message
        if node_name:
            self._keep_message(node_name, message)

    def _keep_message(self, node_name: str, message: list[str]) -> None:
        if len(self._messages) < _MOST_MESSAGES:
            self._messages[node_name] = message


def _core_result(line: str) -> Result | None:
    if not (match := _CORE_RESULT.search(line)):
        return None
    verb = next(name for name in _CORE_STATUSES if match[name])
    if not (words := match["what"].rstrip(". ").partition(" due to ")[0].split()):
        return None
    return Result(
        name=words[-1],
        status=_CORE_STATUSES[verb],
        is_test=verb in {"passed", "warned", "failed"},
        is_freshness=bool(match["freshness"]),
        seconds=_seconds(match["outcome"]),
        failing_rows=int(match["rows"]) if match["rows"] else None,
    )


def _fusion_result(line: str) -> Result | None:
    if not (match := _FUSION_RESULT.match(line)):
        return None
    kind, status = match["kind"], _FUSION_STATUSES[match["verb"]]
    is_test = kind in {"test", "unit_test", "source"}
    if is_test and status in {Status.SKIPPED, Status.BUILT}:
        return None
    return Result(
        # A test that stores its failures is printed with its schema.
        name=match["name"].rpartition(".")[2] if kind == "test" else match["name"],
        status=Status.BUILT if status is Status.WARNED and not is_test else status,
        is_test=is_test,
        is_freshness=kind == "source",
        seconds=_seconds(match["took"] or match["outcome"]),
    )


def _seconds(text: str) -> float | None:
    return float(took[1]) if (took := _SECONDS.search(text)) else None


def _continues(message: list[str], line: str, starts_event: bool) -> bool:
    """A message runs to the next blank line. dbt prints its heading and its body as two events."""
    ends_it = line.startswith(("##[", "Done. PASS=", "[error] ", "[warning] ", "error: ", "====="))
    return bool(line) and not ends_it and len(message) < (2 if starts_event else _MESSAGE_LINES)


def _redacted(lines: list[str], env: Mapping[str, str]) -> str:
    # Secrets go before anything is cut short, or half of one could remain.
    return hide_secrets("\n".join(lines), env)[:_LONGEST_MESSAGE]
