"""`fsc check --github`: permissions, disabled Actions or workflows, refs and run times."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from statistics import median

from msgspec.structs import replace

from fsc_orchestration.config import Overlap, Repo
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, Refused, Run, Workflow
from fsc_orchestration.github.refusals import ACTIONS_DISABLED, advice, explain
from fsc_orchestration.github.remote_csv import GitHubFiles
from fsc_orchestration.schedules.lint import shortest_gap
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, Problem, Schedule, quoted
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER
from fsc_orchestration.times import format_duration

# Git allows no space, colon or ".." in a name, so a dispatch to this can never start a run.
_IMPOSSIBLE_REF = "fsc check: only trying the token.."
_PROBE_WITHIN = timedelta(minutes=1)


def check_on_github(github: GitHub, repo: Repo, reading: LoadedCsv, now: datetime) -> list[Problem]:
    schedules = [schedule for schedule in reading.schedules if schedule.enabled and schedule.uses_github]
    problems: list[Problem] = []
    try:
        for problem in _check(github, repo, reading.file, schedules, now) if schedules else ():
            problems.append(problem)
    except GitHubError as error:
        problems.append(unreachable(repo, reading.file, error))
    return problems


def unreachable(repo: Repo, file: str, error: GitHubError) -> Problem:
    fix = {
        401: "Check GITHUB_TOKEN, the App's id and key, or the repo's own token.",
        403: "Give the token or App read access to Contents and write access to Actions.",
        404: "Check the repo's name, and that the token or App may see it.",
    }.get(error.status or 0, "Check GITHUB_API_URL, or try again later.")
    return Mistake(f"{repo.name} could not be read on GitHub. {error}", advice(str(error), fix)).at(
        file, repo.name
    )


def _check(
    github: GitHub, repo: Repo, csv: str, schedules: list[Schedule], now: datetime
) -> Iterator[Problem]:
    listed = [workflow for workflow in github.workflows(repo.name) if workflow.state != "deleted"]
    runs = github.newest_runs(repo.name)
    files_at = {
        ref: GitHubFiles(github, replace(repo, ref=ref)).list(WORKFLOWS_FOLDER)
        for ref in {row.ref for schedule in schedules for row in schedule.triggers if row.ref}
    }
    known = [(schedule, _listed_as(schedule, listed)) for schedule in schedules]
    for schedule, workflow in known:
        name = quoted(schedule.workflow)
        if not workflow:
            # A warning, since the pull request that adds the file must be able to pass.
            what = f"{name} is not on GitHub's default branch, so it cannot be started yet."
            mistake = Mistake(what, "Merge its file.", schedule.line)
            yield mistake.at(csv, *schedule.key, severity="warning")
            continue
        if workflow.state != "active":
            what = f"{name} is disabled on GitHub ({workflow.state}), so every slot would be refused."
            fix = "Enable it in the repo's Actions tab, or set enabled to false in its row."
            yield Mistake(what, fix, schedule.line).at(csv, *schedule.key)
        for ref in sorted({row.ref for row in schedule.triggers if row.ref}):
            if _file(workflow) not in files_at[ref]:
                what = f"GitHub has no branch or tag {quoted(ref)} with the file of {name}."
                yield Mistake(what, "Correct the row's ref.", schedule.line).at(csv, *schedule.key)
        if too_often := _too_often(schedule, runs, now):
            yield too_often.at(csv, *schedule.key, severity="warning")
    if workflow := next((workflow for _, workflow in known if workflow), None):
        yield from (mistake.at(csv, repo.name) for mistake in _rights(github, repo, workflow))


def _file(workflow: Workflow) -> str:
    return PurePosixPath(workflow.path).name


def _listed_as(schedule: Schedule, listed: list[Workflow]) -> Workflow | None:
    names = [schedule.file] if schedule.file else [f"{schedule.workflow}.yml", f"{schedule.workflow}.yaml"]
    return next((workflow for workflow in listed if _file(workflow) in names), None)


def _rights(github: GitHub, repo: Repo, workflow: Workflow) -> Iterator[Mistake]:
    """Reading proves nothing about writing, so dispatch to a ref that cannot exist, and expect a 422."""
    file, by = _file(workflow), github.session.clock() + _PROBE_WITHIN
    answer = github.dispatch(repo.name, file, file=file, ref=_IMPOSSIBLE_REF, inputs={}, by=by)
    if isinstance(answer, Refused) and answer.status in {401, 403, 404}:
        what = f"These credentials may not start workflows in {repo.name}: GitHub answered {answer.status}."
        yield Mistake(what, advice(answer.reason, explain(403, "").strip()))
    elif isinstance(answer, Refused) and ACTIONS_DISABLED in answer.reason.lower():
        what = f"GitHub Actions is disabled for {repo.name}, so every slot would be refused."
        yield Mistake(what, advice(answer.reason, ""))
    elif not isinstance(answer, Refused):
        what = f"It is not known whether these credentials may start workflows in {repo.name}."
        yield Mistake(what, "GitHub gave no clear answer. Try again later.")


def _too_often(schedule: Schedule, runs: list[Run], now: datetime) -> Mistake | None:
    seconds = [
        (run.updated_at - run.run_started_at).total_seconds()
        for run in runs
        if run.workflow == schedule.workflow and run.conclusion == "success"
        if run.updated_at and run.run_started_at
    ]
    gap = shortest_gap(schedule, now) if seconds else None
    if gap is None or (usual := timedelta(seconds=median(seconds))) <= gap:
        return None
    piles_up = schedule.policy.overlap in {Overlap.ALLOW, Overlap.REPLACE}
    return Mistake(
        f"{quoted(schedule.workflow)} usually takes {format_duration(usual)}, "
        f"and its slots can be {format_duration(gap)} apart.",
        "Schedule it less often" + (", or set overlap to skip or wait." if piles_up else "."),
        schedule.line,
    )
