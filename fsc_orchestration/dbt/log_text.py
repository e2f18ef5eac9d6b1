"""Reading dbt's printed output, a chunk at a time, so that a log of any size takes little memory."""

import re
from collections.abc import Mapping

from fsc_orchestration.dbt.results import Result, Status
from fsc_orchestration.text import hide_secrets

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
            )
