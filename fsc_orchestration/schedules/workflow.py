"""What a workflow file says about how it is started."""

from dataclasses import dataclass

from fsc_orchestration.schedules.files import WORKFLOWS_FOLDER, RepoFiles, as_text
from fsc_orchestration.schedules.mistakes import Mistake, quoted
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
