"""Everywhere that a repo would notice a dispatch in place of GitHub's cron: steps, scripts and listeners."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from fsc_orchestration.schedules.event_expressions import (
    BY_HAND,
    EVENT_BEFORE,
    Comparison,
    Difference,
    Edit,
    Run,
    in_expressions,
    shell_test,
)
from fsc_orchestration.schedules.model import Mistake, quoted
from fsc_orchestration.schedules.workflow_file import DISPATCH, Step, WorkflowFile, Workflows

_NAMES_EVENT = re.compile(rf"\b(?:schedule|{DISPATCH})\b")
_LISTS_RUNS = re.compile(
    r"""(?:--event['"]?[ =,]|run list\b.{0,200}\s-e |(?<![\w$])event(?:=|['"]?:)|\.event ?==)"""
    rf"""\s*+\\?['"]?(?:schedule|{DISPATCH})\b"""
)
_EVENT_NAME = re.compile(
    r"\$?\{?GITHUB_EVENT_NAME\}?|\bcontext\.eventName\b|\beventName\b(?=.{0,80}\} ?= ?context)"
)
_PAYLOAD = re.compile(r"GITHUB_EVENT_PATH|github\.event_path|context\.payload\??\.(?:schedule|inputs)\b")
_SET_EVENT = {
    "shell": f"export GITHUB_EVENT_NAME=${{{{ {EVENT_BEFORE} }}}}",
    "javascript": f"context.eventName = process.env.GITHUB_EVENT_NAME = '${{{{ {EVENT_BEFORE} }}}}';",
}


def reads_the_event(script: str) -> bool:
    """Whether a file outside the workflows may act on the event, or on which event started earlier runs."""
    patterns = (_EVENT_NAME, _PAYLOAD, _LISTS_RUNS)
    return bool(_NAMES_EVENT.search(script)) and any(pattern.search(script) for pattern in patterns)


def reads_its_cron(workflow: WorkflowFile, repo: Workflows) -> bool:
    pattern = re.compile(r"event\W{1,4}schedule\b", re.IGNORECASE)
    return any(pattern.search(file.text) for file in repo.with_callees(workflow))


def find_differences(
    workflow: WorkflowFile, repo: Workflows, runs: Sequence[Run], scripts: Mapping[str, str]
) -> list[Difference]:
    """Follow the event wherever it goes in the repo. `scripts` are the files that `reads_the_event`."""
    found: list[Difference] = []
    for file in repo.with_callees(workflow):
        found += in_expressions(file, Comparison(workflow, runs, is_own=file is workflow))
        found += _in_run_queries(file.path, file.text)
        for step in file.steps():
            found += [Difference(file.path, mistake) for mistake in _in_action(step, repo, scripts)]
            found += _in_script(file, step, scripts)
    for listener in repo.listeners(workflow):
        for file in repo.with_callees(listener):
            found += _in_listener(file, Comparison(workflow, runs, is_listener=True))
    for path, text in (repo.texts | dict(scripts)).items():
        if path != workflow.path and workflow.is_named_in(text):
            found += _in_run_queries(path, text)
    for path, text in scripts.items():
        if (match := _EVENT_NAME.search(text) or _PAYLOAD.search(text)) and not repo.mentions(path):
            what = "This file reads the event, and no workflow names it, so any of them may run it."
            fix = f"Name it in a comment in the `run:` of each step that runs it. {BY_HAND}"
            found.append(Difference(path, Mistake(what, fix, _line(text, match.start()))))
    return found


def _in_action(step: Step, repo: Workflows, scripts: Mapping[str, str]) -> Iterator[Mistake]:
    """What a step's `uses` does with the event is out of any edit's reach."""
    uses = step.node["uses"]
    if uses.text.startswith("./"):
        folder, action = posixpath.normpath(uses.text), repo.action(uses.text)
        own_scripts = (path for path in scripts if folder == "." or path.startswith(f"{folder}/"))
        if action is None:
            what = f"The action {quoted(uses.text)} cannot be read here."
            yield Mistake(what, f"Check its path. {BY_HAND}", uses.line)
        elif action.root["runs"]["using"].text != "composite" and (script := next(own_scripts, None)):
            what = f"This action's code, {quoted(script)}, may act on the event."
            yield Mistake(what, f"Pass it what it needs as an input. {BY_HAND}", uses.line)
    tags = step.node["with"]["tags"].text or "type=schedule"  # Among that action's defaults.
    if uses.text.startswith("docker/metadata-action@") and "type=schedule" in tags:
        what = "This action gives its type=schedule tag only to a run from GitHub's cron."
        yield Mistake(what, f"Use a type=raw tag. {BY_HAND}", uses.line)
    for value in step.node["with"].scalars():
        texts = (value.text, *_named_in(value.text, scripts).values())
        if value is not step.script and any("GITHUB_EVENT_" in text for text in texts):
            what = "This hands an action a command that reads the event."
            yield Mistake(what, f"Pass github.event_name through `env:`. {BY_HAND}", value.line)


def _in_script(file: WorkflowFile, step: Step, scripts: Mapping[str, str]) -> Iterator[Difference]:
    code, named = step.script, _named_in(step.script.text, scripts)
    texts = [code.text, *named.values()]

    def at(pattern: re.Pattern[str], what: str, fix: str) -> Mistake:
        match = pattern.search(code.text)
        return Mistake(what, fix, file.line_of(code, *match.span()) if match else code.line)

    for path, text in named.items():
        yield from _in_run_queries(path, text)
    if any(_PAYLOAD.search(text) and re.search(r"\b(?:schedule|inputs)\b", text) for text in texts):
        what = "This script reads the event's payload, which a dispatch would change."
        yield Difference(file.path, at(_PAYLOAD, what, f"Pass it the value through `env:`. {BY_HAND}"))
    setter = _SET_EVENT.get(step.language)
    if (setter and setter in code.text) or not any(map(_needs_event_name, texts)):
        return
    what = "This script reads the event's name, which is workflow_dispatch in a slot's run, never schedule."
    if not setter:
        yield Difference(
            file.path, at(_EVENT_NAME, what, f"Pass it github.event_name through `env:`. {BY_HAND}")
        )
        return
    first = code.text.split()[0]
    start = code.text.index(first)
    new = f"{setter}\n{first}" if code.style == "|" else f"{setter.rstrip(';')}; {first}"
    yield Difference(
        file.path,
        at(_EVENT_NAME, what, "Test an input that only the row sets."),
        edits=(Edit(code, start, start + len(first), new),),
        expects_cron=any(re.search(r"\bschedule\b", text) for text in texts),
    )


def _named_in(text: str, scripts: Mapping[str, str]) -> dict[str, str]:
    return {path: script for path, script in scripts.items() if posixpath.basename(path) in text}


def _needs_event_name(script: str) -> bool:
    """False if it is not read, or only compared with other events."""
    around = (
        (script[max(own.start() - 20, 0) : own.start()], script[own.end() :][:200])
        for own in _EVENT_NAME.finditer(script)
    )
    return any(shell_test(before, after) in (None, "schedule", DISPATCH) for before, after in around)


def _in_listener(file: WorkflowFile, comparison: Comparison) -> Iterator[Difference]:
    """A workflow_run listener is told the event of the run that it follows, but not that run's inputs."""
    yield from in_expressions(file, comparison)
    for step in file.steps():
        match = re.search(r"(?<!github\.event)\.workflow_run\??\.event\b", step.script.text)
        if match and _NAMES_EVENT.search(step.script.text):
            what = "This script tests the event of the run that it follows, which a dispatch would change."
            fix = f"Let it accept workflow_dispatch too. {BY_HAND}"
            yield Difference(file.path, Mistake(what, fix, file.line_of(step.script, *match.span())))


def _in_run_queries(path: str, text: str) -> Iterator[Difference]:
    for match in _LISTS_RUNS.finditer(text):
        if not text[text.rfind("\n", 0, match.start()) + 1 : match.start()].lstrip().startswith("#"):
            what = "This looks up earlier runs by their event, and slots' runs are workflow_dispatch events."
            fix = f"Drop the filter on the event, or filter by branch. {BY_HAND}"
            mistake = Mistake(what, fix, _line(text, match.start()))
            yield Difference(path, mistake, expects_cron=match[0].endswith("schedule"))


def _line(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1
