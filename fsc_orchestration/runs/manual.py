"""Runs and cancels that a person asks for. They work whether or not the scheduler is up."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.config import Config, GitHubSettings, Repo
from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.github.remote_csv import GitHubFiles
from fsc_orchestration.ledger import planned, slots, transitions
from fsc_orchestration.ledger.database import Ledger, LedgerError
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.pauses import scope_of
from fsc_orchestration.runs.repo_poller import RepoPoller
from fsc_orchestration.runs.unconfirmed import mark_abandoned
from fsc_orchestration.schedules.csv_columns import as_input, check_input_limits, read_ref
from fsc_orchestration.schedules.model import Key, Mistake, Schedule, Trigger, quoted
from fsc_orchestration.schedules.names import select
from fsc_orchestration.schedules.repo_files import WORKFLOW_ENDINGS, FolderFiles, RepoFiles, workflow_files
from fsc_orchestration.schedules.workflow_file import WorkflowFile, read_workflow, workflow_path
from fsc_orchestration.schedules.workflow_lint import input_mistakes
from fsc_orchestration.times import utc_now

_FIRST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.5, 5.0


class PreparedRun(Struct, frozen=True):
    """What to give `record_manual`."""

    schedule: Schedule
    row: Trigger
    unchecked: str | None = None
    """Why it could not be compared with its workflow file. GitHub still refuses what is wrong."""


def workflows_of(repos: Iterable[Repo], github: GitHub | None) -> dict[Key, Schedule]:
    """Give every workflow file of these repos a schedule of one bare row, with which to run it."""
    found = {}
    for repo in repos:
        names = _listed(FolderFiles(repo.path)) if repo.path else []
        for name in names or (_listed(GitHubFiles(github, repo)) if github else []):
            key = Key(repo.name, name.rpartition(".")[0])
            found[key] = Schedule(**key._asdict(), triggers=(Trigger(ref=repo.ref),), file=name)
    return found


def find_workflow(name: str, with_rows: Collection[Key], config: Config, github: GitHub | None) -> Schedule:
    """Find one workflow by its own name, so that a glob or a repo's name never starts a deploy."""
    parts = name.lower().split("/")
    meant = [repo for repo in config.repos if repo.name.lower().rpartition("/")[2] in parts]
    files = workflows_of(meant or config.repos, github)
    scopes, keys = select([name], {*with_rows, *files})
    if scopes != [scope_of(keys[0])]:
        raise UserError(f"{quoted(name)} is not one workflow. Name one, such as {keys[0]}.")
    if keys[0] in with_rows:
        raise UserError(f"{keys[0]} has a row, and so a job of its own. Launch that.")
    return files[keys[0]]


def _listed(files: RepoFiles) -> list[str]:
    try:
        return workflow_files(files)
    except GitHubError, Mistake:  # One repo that cannot be read must not hide the others' workflows.
        return []


def prepare_run(
    config: Config,
    github: GitHub | None,
    schedule: Schedule,
    row: Trigger,
    *,
    inputs: Mapping[str, str] = {},
    ref: str | None = None,
) -> PreparedRun:
    """Lay a person's inputs and ref over a row's. Raises UserError if the workflow would refuse them."""
    if (row.cron or row.after) and not (inputs or ref):
        return PreparedRun(schedule, row)  # It is what the scheduler sends, which `fsc check` has seen.
    if row.dbt:
        raise UserError(f"{schedule.key} runs a dbt command in Dagster, so it takes no inputs and no ref.")
    try:
        asked = replace(row, inputs={**row.inputs, **inputs}, ref=read_ref(ref) if ref else row.ref)
        check_input_limits(len(asked.inputs), sum(map(len, (*asked.inputs, *asked.inputs.values()))))
    except Mistake as mistake:
        raise UserError(f"{schedule.key}: {mistake}") from None
    try:
        workflow = read_workflow_file(config, github, schedule, asked.ref)
    except (GitHubError, Mistake) as error:
        if ref and isinstance(error, Mistake) and _is_on_github(github, schedule, but_not_on=asked.ref):
            raise UserError(f"{schedule.key}: {error}") from None
        return PreparedRun(schedule, asked, error.what if isinstance(error, Mistake) else str(error))
    if not workflow.dispatchable:
        raise UserError(f"{schedule.key} cannot be started: add workflow_dispatch under its `on:`.")
    booleans = {name for name, declared in workflow.inputs.items() if declared.type == "boolean"}
    asked = replace(asked, inputs={k: as_input(v) if k in booleans else v for k, v in asked.inputs.items()})
    if mistakes := list(input_mistakes(asked, workflow, given_in="the run's inputs")):
        takes = ", ".join(map(quoted, workflow.inputs)) or "none"
        raise UserError(
            "\n".join([*(f"{schedule.key}: {each}" for each in mistakes), f"Its inputs: {takes}."])
        )
    return PreparedRun(replace(schedule, file=workflow.path.rpartition("/")[2]), asked)


def _is_on_github(github: GitHub | None, schedule: Schedule, *, but_not_on: str | None) -> bool:
    """A token that may not read files finds none on any ref, which proves nothing."""
    with suppress(GitHubError, Mistake):
        if github:
            usual, asked = (
                GitHubFiles(github, Repo(name=schedule.repo, ref=ref)) for ref in (None, but_not_on)
            )
            return any(usual.read(p) is not None and asked.read(p) is None for p in _paths_of(schedule))
    return False


def _paths_of(schedule: Schedule) -> list[str]:
    names = [schedule.file] if schedule.file else [schedule.workflow + ending for ending in WORKFLOW_ENDINGS]
    return [workflow_path(name) for name in names]


def read_workflow_file(
    config: Config, github: GitHub | None, schedule: Schedule, ref: str | None
) -> WorkflowFile:
    """Read the file that a run on `ref` would use. Raises Mistake or GitHubError when it cannot be read."""
    repo = config.repo(schedule.repo) or Repo(name=schedule.repo)
    places: list[RepoFiles] = [FolderFiles(repo.path)] if repo.path and ref == repo.ref else []
    places += [GitHubFiles(github, replace(repo, ref=ref))] if github else []
    paths = _paths_of(schedule)
    for files, path in ((files, path) for files in places for path in paths):
        if files.read(path) is not None:
            return read_workflow(files, path)
    raise Mistake(
        f"{paths[0].rpartition('/')[2]} was not found{f' on {quoted(ref)}' if ref else ''}.",
        "Check the name and ref.",
    )


def ask_to_cancel(ledger: Ledger, ids: Collection[int], *, by: str) -> list[Slot]:
    """Mark open slots. One that was not sent closes at once; a run is cancelled at the next poll."""
    with ledger.write() as db:
        open_slots = (slot for slot in slots.by_ids(db, ids) if slot.is_open)
        return [
            asked for slot in open_slots if (asked := transitions.request_cancel(db, slot, by, utc_now()))
        ]


def cancel_backfills(ledger: Ledger, keys: Collection[Key], *, by: str) -> list[Slot]:
    """Close the slots that the workflows' backfills have yet to start."""
    with ledger.write() as db:
        backfilling = [slot.key for slot in planned.next_in_backfills(db) if slot.key in keys]
        rest = (slot for key in backfilling for slot in planned.rest_of_backfill(db, key))
        return [closed for slot in rest if (closed := transitions.request_cancel(db, slot, by, utc_now()))]


def poll_once(ledger: Ledger, repo_poller: RepoPoller, watched: Collection[Slot]) -> None:
    by_repo = defaultdict(list)
    keys = {slot.key for slot in watched if slot.is_open}
    with ledger.write() as db:
        mark_abandoned(db, repo_poller.clock())
        for slot in slots.in_states(db):
            if slot.key in keys and not slot.is_native:
                by_repo[slot.repo].append(slot)
    for repo, open_slots in by_repo.items():
        with suppress(GitHubError):  # The next poll tries again.
            repo_poller.poll(repo, open_slots)


def run_and_wait(
    ledger: Ledger,
    github: GitHub,
    settings: GitHubSettings,
    ids: Collection[int],
    *,
    until: Callable[[Slot], bool],
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Slot]:
    """Send and follow slots until each meets `until`, yielding each change of state or reason."""
    dispatcher = Dispatcher(ledger, github, settings, only=set(ids), sleep=sleep)
    repo_poller = RepoPoller(ledger, github)
    nap = _FIRST_NAP_SECONDS

    def work(current: Sequence[Slot]) -> None:
        nonlocal nap
        sleep(nap)
        nap = min(nap * 1.5, _LONGEST_NAP_SECONDS)
        with suppress(LedgerError):
            dispatcher.run()
            now, status = repo_poller.clock(), github.session.status
            poll_once(ledger, repo_poller, [s for s in current if status(s.repo).share_left(now) >= RESERVE])

    dispatcher.run()
    yield from watch(ledger, ids, until=until, meanwhile=work)


def watch(
    ledger: Ledger,
    ids: Collection[int],
    *,
    until: Callable[[Slot], bool],
    meanwhile: Callable[[Sequence[Slot]], None],
) -> Iterator[Slot]:
    """Yield each change of the slots' state or reason, until all meet `until`."""
    told: dict[int, tuple[State, str]] = {}
    current: list[Slot] = []
    while True:
        with suppress(LedgerError):  # A run must not be abandoned because the database restarts.
            with ledger.read() as db:
                current = slots.by_ids(db, ids)
            for slot in current:
                if told.get(slot.id) != (slot.state, slot.reason):
                    told[slot.id] = slot.state, slot.reason
                    yield slot
            if all(until(slot) for slot in current):
                return
        meanwhile(current)
