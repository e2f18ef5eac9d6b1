"""Finding where a workflow asks which event started it. A slot is a workflow_dispatch event."""

import re
from collections.abc import Iterator
from contextlib import suppress

from fsc_orchestration.schedules.files import WORKFLOWS_FOLDER, RepoFiles
from fsc_orchestration.schedules.mistakes import Mistake
from fsc_orchestration.schedules.workflow import WorkflowFile, read_workflow
from fsc_orchestration.schedules.yaml_tree import Node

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
    """Give each test with its file: a reusable workflow sees its caller's event."""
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
