"""Editing a workflow's `on:` block. Every other byte stays, and so does every comment."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fsc_orchestration.migrate.yaml_edit import Entries, line_end, line_start, with_entries
from fsc_orchestration.schedules.event_expressions import MARKER
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.schedules.workflow_file import DISPATCH, WorkflowFile
from fsc_orchestration.schedules.yaml_tree import Node, parse_yaml

_COMMENT = re.compile(r"#[^\r\n]*")
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)?")
_COMMA_AFTER = re.compile(r"(?:\s|#[^\r\n]*+)*+,[ \t]*")


def with_marker(workflow: WorkflowFile) -> str:
    """Return the text of a dispatchable workflow, with the marker among its inputs."""
    text, pair = workflow.text, workflow.root.pair("on")
    if MARKER in workflow.inputs or not pair:
        return text
    key, on = pair
    if on.kind == "list" and "#" not in text[key.end : on.end]:  # Only a map can hold inputs.
        events = ", ".join(f"{event.text}: {{}}" for event in on.children)
        text = f"{text[: key.end]}: {{{events}}}{text[on.end :]}"
    marker: Entries = {"description": "Set by the scheduler. Leave it empty.", "type": "string"}
    return with_entries(text, {"on": {DISPATCH: {"inputs": {MARKER: marker}}}})


def without_schedule(workflow: WorkflowFile) -> str:
    """Return the file's text with no schedule, and with workflow_dispatch in its place if it had none."""
    on = workflow.root["on"]
    pair = on.pair("schedule")
    assert pair
    edited = (_edit_flow if on.flow else _edit_block)(workflow, *pair)
    # The edit is textual, so read it back: an anchor, say, could carry it further than was meant.
    with suppress(Mistake):
        after = parse_yaml(edited)
        if after["on"].pair(DISPATCH) and not after["on"].pair("schedule"):
            dropped = "schedule" if workflow.dispatchable else DISPATCH
            if _meaning(after, dropped) == _meaning(workflow.root, "schedule"):
                return edited
    raise Mistake(
        "The schedule cannot be taken out without changing more of the file.",
        "Write the `on:` block out plainly, without anchors or aliases.",
        pair[0].line,
    )


def _meaning(root: Node, dropped: str) -> list[Any]:
    events = [(key.text, value.meaning()) for key, value in root["on"].pairs if key.text != dropped]
    return [events, *((key.text, value.meaning()) for key, value in root.pairs if key.text != "on")]


def _edit_block(workflow: WorkflowFile, key: Node, value: Node) -> str:
    text = workflow.text
    start = line_start(text, key.start)
    rest = _REST_OF_LINE.match(text, value.end)
    assert rest
    comments = list(_comments(text, value, start, rest.end()))
    kept, at = [], start
    for line in io.StringIO(text[start : rest.end()], newline=""):
        content = line.rstrip("\r\n")
        indent, ending = content[: len(content) - len(content.lstrip())], line[len(content) :]
        comment = (
            text[comments.pop(0) : at + len(content)] if comments and comments[0] < at + len(line) else ""
        )
        if at == start and not workflow.dispatchable:
            kept.append(f"{indent}{DISPATCH}:{' ' if comment else ''}{comment}{ending}")
        elif comment or not content.strip():
            kept.append(indent + comment + ending)
        at += len(line)
    return text[:start] + "".join(kept) + text[rest.end() :]


def _edit_flow(workflow: WorkflowFile, key: Node, value: Node) -> str:
    text, start, end = workflow.text, key.start, value.end
    written = ""
    if not workflow.dispatchable:
        written = text[key.start : key.end].replace("schedule", DISPATCH) + ": {}"
    elif comma := _COMMA_AFTER.match(text, end):
        end = comma.end()
    else:
        before = text[:start].rstrip(" \t")
        start = len(before) - 1 if before.endswith(",") else start
    indent = " " * (key.start - text.rfind("\n", 0, key.start) - 1)
    for at in _comments(text, value, start, end):
        written += f" {text[at:end].splitlines()[0]}{line_end(text)}{indent}"
    return text[:start] + written + text[end:]


def _comments(text: str, value: Node, start: int, end: int) -> Iterator[int]:
    """Return where each comment in a span begins. A # inside a value is not one."""
    at = start
    for scalar in value.scalars():
        if at <= scalar.start < end:
            yield from (match.start() for match in _COMMENT.finditer(text, at, scalar.start))
            at = scalar.end
    yield from (match.start() for match in _COMMENT.finditer(text, at, end))
