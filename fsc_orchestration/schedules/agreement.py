"""Whether a repo's workflow files can do what its CSV asks of them."""

from collections.abc import Iterator

from fsc_orchestration.config import Repo
from fsc_orchestration.schedules.event_tests import event_tests
from fsc_orchestration.schedules.files import WORKFLOWS_FOLDER, RepoFiles, workflow_files
from fsc_orchestration.schedules.mistakes import Mistake, nearest, quoted
from fsc_orchestration.schedules.model import Problem, Reading, Schedule, Trigger
from fsc_orchestration.schedules.workflow import WorkflowFile, read_workflow

_MOST_SUGGESTIONS = 50  # Each one is a search through every name.


def check_workflows(repo: Repo, reading: Reading, files: RepoFiles) -> list[Problem]:
    """Compare the enabled schedules with their files."""
    names = workflow_files(files)
    enabled = [schedule for schedule in reading.schedules if schedule.enabled]
    if not names:
        what = f"The rows were not compared with workflow files: {WORKFLOWS_FOLDER} has none."
        mistake = Mistake(what, "Check that the repo's `path` is the root of its checkout.")
        needed = any(schedule.uses_github for schedule in enabled)
        return [mistake.at(reading.file, repo.name, severity="warning")] if needed else []
    problems: list[Problem] = []
    unguarded: list[WorkflowFile] = []
    for schedule in enabled:
        if schedule.file not in names:
            if schedule.uses_github:
                missing = _missing(schedule, names if len(problems) < _MOST_SUGGESTIONS else [])
                problems.append(missing.at(reading.file, repo.name, schedule.workflow))
            continue
        try:
            workflow = read_workflow(files, schedule.file)
            problems += _compare(repo, reading.file, schedule, workflow, files)
            unguarded += [workflow] if workflow.branches_line else []
        except Mistake as mistake:
            problems.append(mistake.at(f"{WORKFLOWS_FOLDER}/{schedule.file}", repo.name, schedule.workflow))
    return list(dict.fromkeys(problems + _ignored_branches(repo, unguarded)))


def _missing(schedule: Schedule, names: list[str]) -> Mistake:
    wanted = schedule.file or f"{schedule.workflow}.yml"
    close = nearest(wanted, names)
    return Mistake(
        f"There is no {quoted(wanted)} in {WORKFLOWS_FOLDER}.",
        f"Did you mean {quoted(close)}?" if close else "Add the file, or remove the row.",
        schedule.line,
    )


def _compare(
    repo: Repo, csv: str, schedule: Schedule, workflow: WorkflowFile, files: RepoFiles
) -> Iterator[Problem]:
    for entry in workflow.crons:
        yield Mistake(
            f"{quoted(schedule.workflow)} fires twice: from the cron {quoted(entry.cron)} here, "
            f"and from line {schedule.line} of {csv}.",
            "Remove the cron, or let `fsc migrate` move it.",
            entry.line,
        ).at(workflow.path, *schedule.key)
    if not schedule.uses_github:
        return
    if not workflow.dispatchable:
        yield Mistake(
            f"{quoted(schedule.file or '')} has no workflow_dispatch trigger, so it cannot be started.",
            "Add workflow_dispatch under its `on:`.",
            schedule.line,
        ).at(csv, *schedule.key)
        return
    for trigger in schedule.triggers:
        for mistake in () if trigger.dbt else _input_mistakes(trigger, workflow, schedule.line):
            # On another branch the file may declare other inputs.
            yield mistake.at(csv, *schedule.key, severity="error" if trigger.ref == repo.ref else "warning")
    for path, mistake in event_tests(workflow, files):
        yield mistake.at(path, repo.name, severity="warning")


def _input_mistakes(trigger: Trigger, workflow: WorkflowFile, line: int) -> Iterator[Mistake]:
    for name, value in trigger.inputs.items():
        declared = workflow.inputs.get(name)
        if not declared:
            close = nearest(name[:100], workflow.inputs)
            fix = (
                f"Did you mean {quoted(close)}?" if close else "Declare it there, or take it out of the row."
            )
            yield Mistake(f"{workflow.path} declares no input {quoted(name)}.", fix, line)
        elif declared.choices and value not in declared.choices:
            fix = f"Write one of {', '.join(map(quoted, declared.choices[:20]))}."
            yield Mistake(f"The input {quoted(name)} cannot be {quoted(value)}.", fix, line)
    for name, declared in workflow.inputs.items():
        if declared.required and not declared.default and not trigger.inputs.get(name):
            fix = "Give it in the row's inputs column, or give it a default."
            yield Mistake(f"{workflow.path} requires the input {quoted(name)}.", fix, line)


def _ignored_branches(repo: Repo, workflows: list[WorkflowFile]) -> list[Problem]:
    """One warning for a repo: the line is usually copied into every file."""
    if not workflows:
        return []
    first, *others = workflows
    elsewhere = f", here and in {len(others)} more of this repo's files" if others else ""
    mistake = Mistake(
        f"GitHub ignores `branches` under workflow_dispatch{elsewhere}.",
        "Remove it; a row's ref column chooses the branch.",
        first.branches_line or 1,
    )
    return [mistake.at(first.path, repo.name, severity="warning")]
