"""Whether a repo's workflow files can do what its CSV asks of them."""

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from fsc_orchestration.config import Overlap, Repo
from fsc_orchestration.schedules.event_expressions import MARKER, Run, hides_input
from fsc_orchestration.schedules.event_reads import find_differences
from fsc_orchestration.schedules.expressions import (
    Name,
    Unknown,
    Value,
    as_string,
    find_templates,
    outcome,
    parse_expression,
)
from fsc_orchestration.schedules.lint import shortest_gap
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, Problem, Schedule, Trigger, nearest, quoted
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER
from fsc_orchestration.schedules.workflow_file import DISPATCH, WorkflowFile, Workflows, workflow_path
from fsc_orchestration.schedules.yaml_tree import Node
from fsc_orchestration.times import format_duration

_MOST_SUGGESTIONS = 50  # Each one is a search through every name.
_GITHUBS_JOB_MINUTES = 360
# One field of the clock picks the work. A whole timestamp only labels something.
_READS_THE_CLOCK = re.compile(
    r"""\bdate (?:-u |--utc )?['"]?\+['"]?(?:%[-_]?[HMkuwaAde]:?){1,2}['"]?\s*[)`]"""
)


def check_workflows(repo: Repo, loaded: LoadedCsv, workflows: Workflows, now: datetime) -> list[Problem]:
    """Compare the enabled schedules with their files."""
    enabled = [schedule for schedule in loaded.schedules if schedule.enabled]
    if not workflows.names:
        what = f"The rows were not compared with workflow files: {WORKFLOWS_FOLDER} has none."
        mistake = Mistake(what, "Check that the repo's `path` is the root of its checkout.")
        needed = any(schedule.uses_github for schedule in enabled)
        return [mistake.at(loaded.file, repo.name, severity="warning")] if needed else []
    problems = check_file_names(repo, loaded, workflows.names)
    for schedule in enabled:
        if schedule.file not in workflows.names:
            continue
        try:
            workflow = workflows.get(workflow_path(schedule.file))
            problems += _errors(repo, loaded.file, schedule, workflow)
            if schedule.uses_github and workflow.dispatchable:
                hidden = ((loaded.file, mistake) for mistake in _hidden_inputs(schedule, workflow))
                warnings = (*hidden, *_warnings(schedule, workflow, workflows, now))
                problems += [mistake.at(path, repo.name, severity="warning") for path, mistake in warnings]
        except Mistake as mistake:
            problems.append(mistake.at(workflow_path(schedule.file), repo.name, schedule.workflow))
    return list(dict.fromkeys(problems))


def check_file_names(repo: Repo, loaded: LoadedCsv, names: list[str]) -> list[Problem]:
    """Find the enabled schedules whose file is not among `names`. An empty folder proves nothing."""
    lacking = (s for s in loaded.schedules if names and s.enabled and s.uses_github and s.file not in names)
    return [
        _missing(schedule, names if count < _MOST_SUGGESTIONS else []).at(loaded.file, *schedule.key)
        for count, schedule in enumerate(lacking)
    ]


def _missing(schedule: Schedule, names: list[str]) -> Mistake:
    wanted = schedule.file or f"{schedule.workflow}.yml"
    close = nearest(wanted, names)
    return Mistake(
        f"There is no {quoted(wanted)} in {WORKFLOWS_FOLDER}.",
        f"Did you mean {quoted(close)}?" if close else "Add the file, or remove the row.",
        schedule.line,
    )


def _errors(repo: Repo, csv: str, schedule: Schedule, workflow: WorkflowFile) -> Iterator[Problem]:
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
        for mistake in () if trigger.dbt else input_mistakes(trigger, workflow, schedule.line):
            # On another branch the file may declare other inputs.
            yield mistake.at(csv, *schedule.key, severity="error" if trigger.ref == repo.ref else "warning")


def input_mistakes(
    trigger: Trigger, workflow: WorkflowFile, line: int = 1, given_in: str = "the row's inputs column"
) -> Iterator[Mistake]:
    for name, value in trigger.inputs.items():
        declared = workflow.inputs.get(name)
        if not declared:
            close = nearest(name[:100], workflow.inputs)
            fix = (
                f"Did you mean {quoted(close)}?"
                if close
                else f"Declare it there, or take it out of {given_in}."
            )
            yield Mistake(f"{workflow.path} declares no input {quoted(name)}.", fix, line)
        elif declared.choices and value not in declared.choices:
            fix = f"Write one of {', '.join(map(quoted, declared.choices[:20]))}."
            yield Mistake(f"The input {quoted(name)} cannot be {quoted(value)}.", fix, line)
    for name, declared in workflow.inputs.items():
        if declared.required and not declared.default and not trigger.inputs.get(name):
            fix = f"Give it in {given_in}, or give it a default."
            yield Mistake(f"{workflow.path} requires the input {quoted(name)}.", fix, line)


def _warnings(
    schedule: Schedule, workflow: WorkflowFile, workflows: Workflows, now: datetime
) -> Iterator[tuple[str, Mistake]]:
    runs = [
        Run(row.inputs.get(MARKER, row.cron or ""), row.inputs) for row in schedule.triggers if not row.dbt
    ]
    for difference in find_differences(workflow, workflows, runs, {}):
        if difference.expects_cron:
            yield difference.path, difference.mistake
    yield from clock_reads(workflow, workflows)
    for mistake in (
        *_ignored_branches(schedule, workflow),
        *_cancellations(schedule, workflow, workflows, now),
    ):
        yield workflow.path, mistake


def _hidden_inputs(schedule: Schedule, workflow: WorkflowFile) -> Iterator[Mistake]:
    """Find an input that was added to a migrated row, and that the migration's edit keeps empty."""
    for name in dict.fromkeys(
        name for row in schedule.triggers if MARKER in row.inputs for name in row.inputs
    ):
        declared = workflow.inputs.get(name)
        is_placeholder = declared and declared.required and not declared.default
        if not is_placeholder and hides_input(workflow.text, name):
            yield Mistake(
                f"The workflow passes over the input {quoted(name)} when a row sets {MARKER}.",
                f"In {workflow.path}, take the test of {MARKER} out of the expressions that read it.",
                schedule.line,
            )


def clock_reads(workflow: WorkflowFile, workflows: Workflows) -> Iterator[tuple[str, Mistake]]:
    for file in workflows.with_callees(workflow):
        for step in file.steps():
            if match := _READS_THE_CLOCK.search(step.script.text):
                what = "This reads the clock, so a slot that runs late or is caught up may do other work."
                fix = "Declare an input, give it {due_at} in the row's inputs, and read that with `date -d`."
                yield file.path, Mistake(what, fix, file.line_of(step.script, *match.span()))


def _ignored_branches(schedule: Schedule, workflow: WorkflowFile) -> Iterator[Mistake]:
    """The line is often copied into every file. It misleads only where it names another branch."""
    if pair := workflow.root["on"][DISPATCH].pair("branches"):
        named = {own.text for own in pair[1].scalars()}
        if any(not named & ({row.ref} if row.ref else {"main", "master"}) for row in schedule.triggers):
            yield Mistake(
                "GitHub ignores `branches` under workflow_dispatch.",
                "Remove it; a row's ref column chooses the branch.",
                pair[0].line,
            )


def _cancellations(
    schedule: Schedule, workflow: WorkflowFile, workflows: Workflows, now: datetime
) -> Iterator[Mistake]:
    for concurrency, jobs in _concurrency_blocks(workflow):
        cancels, group = concurrency["cancel-in-progress"], _resolved(concurrency["group"].text, workflow)
        if _resolved(cancels.text, workflow) in ([], ["false"]) or re.search(
            r"run_(?:id|number)", str(group)
        ):
            continue
        rivals = (
            other
            for other in workflows.all()
            for own, _ in _concurrency_blocks(other)
            if other.path != workflow.path and _resolved(own["group"].text or own.text, other) == group
        )
        if rival := next(rivals, None):
            what = f"Each slot cancels a run of {quoted(rival.path)} that is going: they share this group."
            yield Mistake(what, "Set cancel-in-progress to false, or give each its own group.", cancels.line)
            continue
        limits = (job["timeout-minutes"].text for job in jobs)
        longest = sum(
            int(own) if re.fullmatch(r"[0-9]{1,5}", own) else _GITHUBS_JOB_MINUTES for own in limits
        )
        gap = shortest_gap(schedule, now)
        if schedule.policy.overlap is Overlap.ALLOW and gap and gap < timedelta(minutes=longest):
            yield Mistake(
                f"Slots come {format_duration(gap)} apart, and each cancels a run that is still going.",
                "Set the row's overlap to skip or wait, or to replace if that is meant.",
                cancels.line,
            )


def _concurrency_blocks(workflow: WorkflowFile) -> Iterator[tuple[Node, list[Node]]]:
    """Return each `concurrency`, with the jobs that it covers."""
    jobs = [job for _, job in workflow.root["jobs"].pairs]
    for holder, covered in ((workflow.root, jobs), *((job, [job]) for job in jobs)):
        if holder.pair("concurrency"):
            yield holder["concurrency"], covered


def _resolved(text: str, workflow: WorkflowFile) -> list[Hashable]:
    """Return the pieces of a value as a dispatched run has them, for comparing."""

    def lookup(name: Name) -> Value | Unknown:
        known = {"workflow": workflow.name, "workflow_ref": workflow.path, "event_name": DISPATCH}
        if name[:2] == ("github", "head_ref") or name[:3] == ("github", "event", "pull_request"):
            return None
        return known[name[1]] if name[0] == "github" and name[1:] and name[1] in known else Unknown(name)

    pieces: list[Hashable] = []
    at = 0
    for start, end in find_templates(text):
        value: Hashable = text[start:end]
        with suppress(Mistake):
            value = outcome(parse_expression(text, start, end), lookup, as_string)
        pieces += [text[at : start - 3], value]
        at = end + 2
    return [piece.lower() if isinstance(piece, str) else piece for piece in (*pieces, text[at:]) if piece]
