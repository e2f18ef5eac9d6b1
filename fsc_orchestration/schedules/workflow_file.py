"""Workflow files: how each is started, its steps, and what else of the repo it runs."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from fsc_orchestration.schedules.expressions import Value
from fsc_orchestration.schedules.model import Mistake, quoted
from fsc_orchestration.schedules.repo_files import (
    WORKFLOW_ENDINGS,
    WORKFLOWS_FOLDER,
    RepoFiles,
    as_text,
    workflow_files,
)
from fsc_orchestration.schedules.yaml_tree import Node, parse_yaml

MAX_WORKFLOW_BYTES = 1_000_000
DISPATCH = "workflow_dispatch"

_PRINTS = re.compile(r"\s*(?:#.*|echo (?!.*::)[^|>;&`(\\]*)?")
_LOCAL_CALL = re.compile(rf"\./{re.escape(WORKFLOWS_FOLDER)}/[^/]+")


@dataclass(frozen=True)
class GitHubCron:
    cron: str
    timezone: str
    line: int


@dataclass(frozen=True)
class Input:
    type: str
    required: bool
    default: str
    choices: tuple[str, ...]
    """Empty if any text will do."""
    line: int

    def value(self, given: str | None, *, typed: bool, guesses: Collection[str]) -> Value:
        """Return what a dispatched run sees: through `inputs` if typed, or else `github.event.inputs`.

        GitHub does not say whether a boolean or a choice without a default is filled in, or whether a number
        is typed. `guesses` names the types for which to assume so.
        """
        text = given or self.default
        if not text and self.type in guesses and self.choices:
            text = "false" if self.type == "boolean" else self.choices[0]
        if text and typed and self.type == "boolean":
            return text.lower() == "true"
        if typed and self.type == "number" and "number" in guesses and re.fullmatch(r"-?\d+(\.\d+)?", text):
            return float(text)
        return text or None


@dataclass(frozen=True)
class Step:
    node: Node
    script: Node
    """Its `run`, or the script of actions/github-script."""
    language: Literal["shell", "javascript", "other"]


@dataclass(frozen=True)
class WorkflowFile:
    """A workflow, or an action's action.yml."""

    path: str
    text: str
    root: Node
    dispatchable: bool
    crons: tuple[GitHubCron, ...]
    inputs: dict[str, Input]

    @property
    def name(self) -> str:
        return self.root["name"].text or self.path

    def is_named_in(self, text: str) -> bool:
        return posixpath.basename(self.path) in text or self.name in text

    def values(self) -> Iterator[tuple[tuple[str, ...], Node]]:
        """Return each scalar that may hold an expression, with the keys that lead to it."""
        waiting: list[tuple[tuple[str, ...], Node]]
        waiting = [((key.text,), value) for key, value in reversed(self.root.pairs) if key.text != "on"]
        while waiting:
            keys, node = waiting.pop()
            if node.kind == "scalar":
                yield keys, node
            inner = [(key.text, value) for key, value in node.pairs] or [("", own) for own in node.children]
            waiting += [((*keys, key), value) for key, value in reversed(inner)]

    def steps(self) -> Iterator[Step]:
        for job in (self.root["runs"], *(job for _, job in self.root["jobs"].pairs)):
            runners = (own.text.lower() for key in ("runs-on", "strategy") for own in job[key].scalars())
            usual = "pwsh" if any("windows" in runner for runner in runners) else "bash"
            for step in job["steps"].children:
                if step["uses"].text.startswith("actions/github-script@"):
                    yield Step(step, step["with"]["script"], "javascript")
                    continue
                shells = (
                    own["shell"].text for own in (step, job["defaults"]["run"], self.root["defaults"]["run"])
                )
                is_shell = re.match(r"(?:\S*/)?(?:ba)?sh\b", next(filter(None, shells), usual))
                yield Step(step, step["run"], "shell" if is_shell else "other")

    def only_prints(self, scalar: Node) -> bool:
        """Whether a scalar is the script, or a variable, of a step that only writes to the log."""
        for step in self.steps():
            if scalar is step.script or scalar in step.node["env"].children:
                lines = re.sub(r"\$\{\{.*?\}\}", "", step.script.text).strip().splitlines()
                return bool(lines) and all(_PRINTS.fullmatch(line) for line in lines)
        return False

    def line_of(self, scalar: Node, start: int, end: int) -> int:
        """Return the line of a span of a scalar's value, which may be far down a `run:` block."""
        at, _ = scalar.locate(self.text, start, end) or (scalar.start, 0)
        return scalar.line + self.text.count("\n", scalar.start, at)


def workflow_path(name: str) -> str:
    return f"{WORKFLOWS_FOLDER}/{name}"


def read_workflow(files: RepoFiles, path: str) -> WorkflowFile:
    content = files.read(path)
    if content is None:
        raise Mistake(f"There is no {quoted(path)}.", "Add it.")
    return parse_workflow(path, as_text(content, MAX_WORKFLOW_BYTES))


def parse_workflow(path: str, text: str) -> WorkflowFile:
    root = parse_yaml(text)
    on = root["on"]
    events = [key for key, _ in on.pairs] or on.children or [on]
    return WorkflowFile(
        path=path,
        text=text,
        root=root,
        dispatchable=any(event.text == DISPATCH for event in events),
        crons=_crons(on["schedule"]),
        inputs={key.text: _input(key, value) for key, value in on[DISPATCH]["inputs"].pairs},
    )


def _crons(schedule: Node) -> tuple[GitHubCron, ...]:
    entries = schedule.children
    if schedule.text or schedule.kind == "map" or not all(entry["cron"].text for entry in entries):
        raise Mistake(
            "The schedule is not a list of crons.", "Write each as - cron: '5 * * * *'.", schedule.line
        )
    return tuple(
        GitHubCron(entry["cron"].text.strip(), entry["timezone"].text.strip() or "UTC", entry.line)
        for entry in entries
    )


def _input(key: Node, settings: Node) -> Input:
    options = tuple(option.text for option in settings["options"].children)
    return Input(
        type=settings["type"].text,
        required=settings["required"].text.lower() == "true",
        default=settings["default"].text,
        choices={"boolean": ("true", "false"), "choice": options}.get(settings["type"].text, ()),
        line=key.line,
    )


class Workflows:
    """A repo's workflow files and local actions, each read once, and how they reach one another."""

    def __init__(self, files: RepoFiles) -> None:
        self._files = files
        self._parsed: dict[str, WorkflowFile] = {}
        self._all: list[WorkflowFile] | None = None
        self.names = workflow_files(files)

    def get(self, path: str) -> WorkflowFile:
        if path not in self._parsed:
            self._parsed[path] = read_workflow(self._files, path)
        return self._parsed[path]

    def _readable(self, path: str) -> WorkflowFile | None:
        """GitHub cannot run a file that is unreadable, so nothing depends on it."""
        try:
            return self.get(path)
        except Mistake:
            return None

    def all(self) -> list[WorkflowFile]:
        if self._all is None:
            self._all = [file for name in self.names if (file := self._readable(workflow_path(name)))]
        return self._all

    def on_cron(self) -> list[WorkflowFile]:
        return [file for file in self.all() if file.crons]

    @property
    def texts(self) -> dict[str, str]:
        return {file.path: file.text for file in self.all()}

    def edited(self, changed: Iterable[WorkflowFile]) -> Workflows:
        """Return the same repo with some files replaced."""
        other = copy(self)
        other._parsed, other._all = self._parsed | {file.path: file for file in changed}, None
        return other

    def action(self, uses: str) -> WorkflowFile | None:
        folder = posixpath.normpath(uses)
        if folder.startswith(("..", "/")):
            return None
        paths = (posixpath.normpath(f"{folder}/action{ending}") for ending in WORKFLOW_ENDINGS)
        return next(filter(None, map(self._readable, paths)), None)

    def with_callees(self, workflow: WorkflowFile) -> list[WorkflowFile]:
        """Return a workflow, then the repo's reusable workflows and actions that run as part of it."""
        found = [workflow]
        for file in found:
            called = (job["uses"].text for _, job in file.root["jobs"].pairs)
            actions = (step.node["uses"].text for step in file.steps())
            for callee in (
                *(self._readable(uses[2:]) for uses in called if _LOCAL_CALL.fullmatch(uses)),
                *(self.action(uses) for uses in actions if uses.startswith("./")),
            ):
                if callee and all(callee.path != known.path for known in found):
                    found.append(callee)
        return found

    def listeners(self, workflow: WorkflowFile) -> Iterator[WorkflowFile]:
        """Return the workflows that start when this one does or ends."""
        for file in (file for file in self.all() if "workflow_run" in file.text):
            patterns = [own.text.lower() for own in file.root["on"]["workflow_run"]["workflows"].scalars()]
            name = workflow.name.lower()
            if any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns):
                yield file

    def mentions(self, path: str) -> bool:
        """Whether some step names a file, or uses the action that it is part of."""
        files = (callee for file in self.all() for callee in self.with_callees(file))
        return any(
            any(posixpath.basename(path) in own.text for own in step.node.scalars())
            or (step.node["uses"].text.startswith("./") and f"./{path}".startswith(step.node["uses"].text))
            for file in files
            for step in file.steps()
        )
