"""What a workflow file says about how it is started."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fsc_orchestration.schedules.model import Mistake, quoted
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER, RepoFiles, as_text
from fsc_orchestration.schedules.yaml_tree import Node, parse_yaml

MAX_WORKFLOW_BYTES = 1_000_000
DISPATCH = "workflow_dispatch"


@dataclass(frozen=True)
class GitHubCron:
    cron: str
    timezone: str
    line: int


@dataclass(frozen=True)
class Input:
    required: bool
    default: str
    choices: tuple[str, ...]
    """Empty if any text will do."""
    line: int


@dataclass(frozen=True)
class WorkflowFile:
    path: str
    text: str
    root: Node
    dispatchable: bool
    crons: tuple[GitHubCron, ...]
    inputs: dict[str, Input]
    branches_line: int | None
    """Where `branches` stands under workflow_dispatch, which GitHub ignores."""


def workflow_path(name: str) -> str:
    return f"{WORKFLOWS_FOLDER}/{name}"


def read_workflow(files: RepoFiles, name: str) -> WorkflowFile:
    content = files.read(workflow_path(name))
    if content is None:
        raise Mistake(f"There is no {quoted(workflow_path(name))}.", "Add it.")
    return parse_workflow(workflow_path(name), as_text(content, MAX_WORKFLOW_BYTES))


def parse_workflow(path: str, text: str) -> WorkflowFile:
    root = parse_yaml(text)
    on = root["on"]
    events = [key for key, _ in on.pairs] or on.children or [on]
    branches = on[DISPATCH].pair("branches")
    return WorkflowFile(
        path=path,
        text=text,
        root=root,
        dispatchable=any(event.text == DISPATCH for event in events),
        crons=_crons(on["schedule"]),
        inputs={key.text: _input(key, value) for key, value in on[DISPATCH]["inputs"].pairs},
        branches_line=branches[0].line if branches else None,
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
        required=settings["required"].text.lower() == "true",
        default=settings["default"].text,
        choices={"boolean": ("true", "false"), "choice": options}.get(settings["type"].text, ()),
        line=key.line,
    )


_EVENT_NAME = re.compile(r"event_?name", re.IGNORECASE)
_READS_CRON = re.compile(r"""(?:event|payload)(?:\.schedule\b|\[\s*['"]schedule['"])""", re.IGNORECASE)
_NAMES_EVENT = re.compile(r"\b(schedule|workflow_dispatch)\b", re.IGNORECASE)
_COMPARES = re.compile(r"""=\s*+['"]?(schedule|workflow_dispatch)\b""", re.IGNORECASE)
_IS = r"github\.event_name\s*+==\s*+'{}'"
# True before and after the move, unless an && binds one half of it.
_EITHER = re.compile(
    r"(?:^|\(|\{\{|\|\|)\s*+"
    + _IS.format("(schedule|workflow_dispatch)")
    + r"\s*+\|\|\s*+"
    + _IS.format(r"(?!\1)(?:schedule|workflow_dispatch)")
    + r"\s*+(?=$|\)|\}\}|\|\|)"
)
_LOCAL_CALL = f"./{WORKFLOWS_FOLDER}/"


def event_tests(workflow: WorkflowFile, files: RepoFiles) -> Iterator[tuple[str, Mistake]]:
    """Return each test with its file: a reusable workflow sees its caller's event."""
    waiting, seen = [workflow], {workflow.path}
    while waiting:
        current = waiting.pop()
        yield from ((current.path, mistake) for mistake in _own_tests(current))
        for _, job in current.root["jobs"].pairs:
            called = job["uses"].text
            if called.startswith(_LOCAL_CALL) and called[2:] not in seen and called.count("/") == 3:
                seen.add(called[2:])
                with suppress(Mistake):  # Then the caller fails however it is started.
                    waiting.append(read_workflow(files, called.removeprefix(_LOCAL_CALL)))


def _own_tests(workflow: WorkflowFile) -> Iterator[Mistake]:
    reads_name = bool(_EVENT_NAME.search(workflow.text))
    if not reads_name and not _READS_CRON.search(workflow.text):
        return
    for scalar in _outside_triggers(workflow.root):
        text = _EITHER.sub("", scalar.text)
        # The name may have been put in a variable, and be compared elsewhere.
        named = (_NAMES_EVENT if _EVENT_NAME.search(text) else _COMPARES).search(text)
        if _READS_CRON.search(text):
            yield Mistake(
                "This reads github.event.schedule, which is empty in a dispatched run.",
                "Read an input instead, and give each cron its own row with that input.",
                scalar.line,
            )
        elif named and reads_name:
            yield Mistake(
                f"This tests for the {named[1]} event, and a slot starts a workflow_dispatch event.",
                "Remove the test, or test an input that the row sets, such as scheduled=true.",
                scalar.line,
            )


def _outside_triggers(root: Node) -> Iterator[Node]:
    return (scalar for key, value in root.pairs if key.text != "on" for scalar in value.scalars())
