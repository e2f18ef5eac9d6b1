"""The expressions that give another result under a dispatch than under GitHub's cron, and their edits.

A row that needs it sets one extra input, the marker. Each edit reads it through `github.event.inputs`, which
reusable workflows and actions see too, and changes nothing for a run without it.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from fsc_orchestration.schedules.expressions import (
    Call,
    Constant,
    Expression,
    Name,
    Reference,
    Unknown,
    Use,
    Value,
    as_string,
    exactly,
    find_templates,
    outcome,
    parse_expression,
    parts,
)
from fsc_orchestration.schedules.model import Mistake, quoted
from fsc_orchestration.schedules.workflow_file import DISPATCH, Input, WorkflowFile
from fsc_orchestration.schedules.yaml_tree import Node

MARKER = "fsc_schedule"
BY_HAND = "Or write its row yourself, and remove the cron."

_SCHEDULED = f"github.event.inputs.{MARKER}"
EVENT_BEFORE = f"{_SCHEDULED} && 'schedule' || github.event_name"
_EVENT: Name = ("github", "event_name")
_CRON: Name = ("github", "event", "schedule")
_EVENT_INPUTS: Name = ("github", "event", "inputs")
_UPSTREAM_EVENT: Name = ("github", "event", "workflow_run", "event")
_ONLY_IN_A_DISPATCH = {("github", "event", "ref"), ("github", "event", "sender")}
_ACTORS = {("github", "actor"), ("github", "triggering_actor")}

_MAY_DIFFER = re.compile(r"event|inputs|actor|github(?!\.\w)", re.IGNORECASE)
_COMPARES_EVENT = re.compile(rf"""=\s*+['"]?(?:schedule|{DISPATCH})\b|\b(?:schedule|{DISPATCH})['"]?\)""")
_SHELL_TEST_OPENS = re.compile(r'(?:\[|&&|\|\|) +"\Z')
_SHELL_TEST_CLOSES = re.compile(r"""" +[=!]?= +(["']?)([\w.-]+)\1 +(?:\]|&&|\|\|)""")
_TEXT_KEYS = {"run", "name", "run-name", "group", "concurrency", "working-directory"}


@dataclass(frozen=True)
class Run:
    """A run from GitHub's cron, and the inputs of the dispatch that takes its place."""

    cron: str
    inputs: Mapping[str, str]


@dataclass(frozen=True)
class Edit:
    """New text for a span of a scalar's value."""

    scalar: Node
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Difference:
    path: str
    mistake: Mistake
    edits: tuple[Edit, ...] = ()
    """Empty if no edit can hide it."""
    expects_cron: bool = False
    """It was plainly written for GitHub's cron, so it is a fault under any row."""


@dataclass(frozen=True)
class Comparison:
    """What one file's expressions see under the cron, and under the dispatch."""

    workflow: WorkflowFile
    runs: Sequence[Run]
    is_own: bool = False
    """False in a reusable workflow or an action, where `inputs` are its own."""
    is_listener: bool = False

    def input_of(self, name: Name) -> str | None:
        is_input = name[:-1] == _EVENT_INPUTS or (self.is_own and name[:-1] == ("inputs",))
        return name[-1] if is_input and name[-1] != "*" and not self.is_listener else None

    def declared(self, name: Name) -> Input | None:
        return next((own for key, own in self.workflow.inputs.items() if key.lower() == name[-1]), None)

    def can_restore(self, name: Name) -> bool:
        # In a workflow that others call, `inputs` may be a scheduled caller's, which must stay.
        passed_in = name[0] == "inputs" and self.workflow.root["on"].pair("workflow_call")
        is_input = self.input_of(name) not in (None, MARKER) and not passed_in
        return not self.is_listener and (name in (_EVENT, _CRON) or is_input)

    def is_opaque(self, name: Name) -> bool:
        """Whether it holds the changed values in a way that no edit can reach."""
        whole = name[:-1] if name[-1] == "*" else name
        holds_inputs = whole == _EVENT_INPUTS[: len(whole)] or (self.is_own and whole == ("inputs",))
        return not self.is_listener and (holds_inputs or name[:3] in _ONLY_IN_A_DISPATCH)

    def before(self, run: Run, name: Name) -> Value | Unknown:
        if name == (_UPSTREAM_EVENT if self.is_listener else _EVENT):
            return "schedule"
        if name == _CRON and not self.is_listener:
            return run.cron
        return None if self.input_of(name) else Unknown(name)

    def after(self, run: Run, name: Name, guesses: Sequence[str]) -> Value | Unknown:
        if name == (_UPSTREAM_EVENT if self.is_listener else _EVENT):
            return DISPATCH
        if name == _CRON and not self.is_listener:
            return None
        if not self.input_of(name):
            return Unknown((name, DISPATCH) if self.is_opaque(name) else name)
        given = next((value for key, value in run.inputs.items() if key.lower() == name[-1]), None)
        declared = self.declared(name)
        return declared.value(given, typed=name[0] == "inputs", guesses=guesses) if declared else given

    def differs(self, expression: Expression, use: Use, restored: set[Name]) -> bool:
        types = sorted({own.type for own in self.workflow.inputs.values()} & {"boolean", "choice", "number"})
        every_guess = [some for size in range(len(types) + 1) for some in combinations(types, size)]

        def result(run: Run, guesses: Sequence[str] | None) -> Hashable:
            def lookup(name: Name) -> Value | Unknown:
                if guesses is None or name in restored:
                    return self.before(run, name)
                return self.after(run, name, guesses)

            return outcome(expression, lookup, use)

        return any(result(run, None) != result(run, guesses) for run in self.runs for guesses in every_guess)


def in_expressions(file: WorkflowFile, comparison: Comparison) -> Iterator[Difference]:
    for keys, scalar in file.values():
        if not _MAY_DIFFER.search(scalar.text):
            continue
        is_condition = keys[-1] == "if" and not {"with", "env", "outputs"} & set(keys[-2:])
        spans = list(find_templates(scalar.text)) or [(0, len(scalar.text))] * is_condition
        for start, end in spans:
            if not _MAY_DIFFER.search(scalar.text, start, end):
                continue
            try:
                expression = parse_expression(scalar.text, start, end)
            except Mistake as mistake:
                yield Difference(file.path, Mistake(mistake.what, mistake.fix, scalar.line))
                continue
            use = _use(keys, is_condition, scalar.text[: max(start - 3, 0)], scalar.text[end + 2 :])
            for difference in _in_expression(file, scalar, (start, end), expression, use, comparison):
                if difference.edits or not file.only_prints(scalar):  # Dumping the payload is harmless.
                    yield difference


def _use(keys: tuple[str, ...], is_condition: bool, before: str, after: str) -> Use:
    """Return what matters of an expression's value where it stands."""
    if keys[-1] == "run" and (test := shell_test(before, after)):
        return lambda value: as_string(value) == test
    if before.strip() or after.strip():
        return as_string
    if is_condition:
        return bool
    in_a_step = "steps" in keys and keys[-2] == "with"
    return (
        as_string
        if in_a_step or keys[-1] in _TEXT_KEYS or keys[-2:-1] in (("env",), ("outputs",))
        else exactly
    )


def shell_test(before: str, after: str) -> str | None:
    """Return the word in `[ "..." = word ]`, if that is what stands around a value."""
    closes = _SHELL_TEST_CLOSES.match(after)
    return closes[2] if closes and _SHELL_TEST_OPENS.search(before[-20:]) else None


def _in_expression(
    file: WorkflowFile,
    scalar: Node,
    span: tuple[int, int],
    expression: Expression,
    use: Use,
    comparison: Comparison,
) -> Iterator[Difference]:
    references = [part for part in parts(expression) if isinstance(part, Reference)]
    source = scalar.text[slice(*span)]

    def at(reference: Reference, what: str, fix: str) -> Mistake:
        return Mistake(what, fix, file.line_of(scalar, reference.start, reference.end))

    actors = [own for own in references if own.name in _ACTORS]
    if actors and use is bool and "[bot]" not in source and not comparison.is_listener:
        what = "This tests who started the run, which will be the owner of the scheduler's token."
        yield Difference(file.path, at(actors[0], what, f"Remove the test. {BY_HAND}"))
    if not comparison.differs(expression, use, set()):
        return
    stale = {own.name for own in references if comparison.can_restore(own.name)}
    if comparison.differs(expression, use, stale):
        blamed = (own for own in references if comparison.is_opaque(own.name) or own.name == _UPSTREAM_EVENT)
        others = (own for own in references if comparison.input_of(own.name))
        culprit = next(blamed, None) or next(others, references[0])
        what = (
            f"This reads {quoted(scalar.text[culprit.start : culprit.end])}, which a dispatch would change."
        )
        fix = "Let it accept workflow_dispatch too." if comparison.is_listener else "Read only what it needs."
        expects_cron = comparison.is_listener and "'schedule'" in source
        yield Difference(file.path, at(culprit, what, f"{fix} {BY_HAND}"), expects_cron=expects_cron)
        return
    for name in sorted(stale, key=lambda name: (name in (_EVENT, _CRON), name)):
        if not comparison.differs(expression, use, stale - {name}):
            stale.remove(name)
    edited = [own for own in references if own.name in stale]
    edits = []
    for reference in edited:
        written = scalar.text[reference.start : reference.end]
        new = _restored(reference.name, written, expression, use, comparison)
        is_alone = source.strip() == written and source != scalar.text
        is_bare = is_alone or "[" + _SCHEDULED in new
        edits.append(Edit(scalar, reference.start, reference.end, new if is_bare else f"({new})"))
    first = next((own for own in edited if own.name in (_EVENT, _CRON)), edited[0])
    what = {
        _EVENT: "This tests the event, and a slot starts workflow_dispatch, never the schedule event.",
        _CRON: "This reads github.event.schedule, which is empty in a dispatched run.",
    }.get(first.name, "This reads an input, which is empty under GitHub's cron.")
    fix = f"Test an input that only the row sets; `fsc migrate` adds one, {MARKER}, as it moves a cron."
    expects_cron = _CRON in stale or (_EVENT in stale and _tests_for_cron(file, expression, use, comparison))
    yield Difference(file.path, at(first, what, fix), tuple(edits), expects_cron)


def _tests_for_cron(file: WorkflowFile, expression: Expression, use: Use, comparison: Comparison) -> bool:
    """Tell a test that slots would fail from one that they pass, and from a value that is only shown."""
    words = " ".join(as_string(part.value) for part in parts(expression) if isinstance(part, Constant))
    if "schedule" in words.lower():
        return True
    if use is bool:
        return outcome(expression, lambda name: comparison.before(comparison.runs[0], name), use) is not False
    if use not in (as_string, exactly) or (isinstance(expression, Call) and DISPATCH in words):
        return True
    return any(_COMPARES_EVENT.search(scalar.text) for keys, scalar in file.values() if keys[-1] != "if")


def _restored(name: Name, written: str, expression: Expression, use: Use, comparison: Comparison) -> str:
    """Return what to write for a name: its value under the cron if the marker is set, and else itself."""
    if name == _EVENT:
        return f"{_SCHEDULED} && 'schedule' || {written}"
    if name == _CRON:
        return f"{_SCHEDULED} || {written}"

    def knowing(value: Value, asked: Name) -> Value | Unknown:
        return value if asked == name else Unknown(asked)

    def passes_for_null(value: Value) -> bool:
        return outcome(expression, partial(knowing, value), use) == outcome(
            expression, partial(knowing, None), use
        )

    if passes_for_null(False):
        return f"!{_SCHEDULED} && {written}"
    declared = comparison.declared(name)
    falsy: dict[str, list[Value]] = {"boolean": [False], "number": [0.0, ""]}
    if all(map(passes_for_null, falsy.get(declared.type if declared and name[0] == "inputs" else "", [""]))):
        return f"!{_SCHEDULED} && {written} || null"
    # `||` would also turn a manual run's false into null. Reading a name that no input has spares it.
    return f"{'.'.join(name[:-1])}[{_SCHEDULED} && '-' || '{name[-1]}']"


def hides_input(text: str, name: str) -> bool:
    """Whether a file has an edit of `_restored` that keeps a slot from seeing an input."""
    marker, name = re.escape(_SCHEDULED), re.escape(name)
    pattern = rf"!{marker} && (?:github\.event\.)?inputs\.{name}(?![\w-])|{marker} && '+-'+ \|\| '+{name}'"
    return bool(re.search(pattern, text, re.IGNORECASE))
