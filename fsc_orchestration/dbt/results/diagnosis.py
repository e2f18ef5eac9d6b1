"""Why a run failed, and who is left with stale data."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock

from msgspec.structs import replace

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import load_indexes
from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import dotted
from fsc_orchestration.dbt.results.collector import Collected, LogCollector, has_failed, usable_index
from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, Job
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.github.refusals import is_about_billing
from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Diagnosis, Slot, State
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.text import hide_secrets

MOST_NAMES = 500
_LONGEST_NAME, _LONGEST_CAUSE = 200, 500
_BATCH = 5_000
_WAIT_SECONDS = 2
_CAUSE_UNKNOWN = (
    "Most often a payment has failed or a spending limit is reached. The run's page has the cause;"
    " with read access to Checks, we would quote it here."
)


def awaits_diagnosis(slot: Slot) -> bool:
    return slot.state in {State.FAILED, State.RETRYING} and slot.diagnosis is None and not slot.is_native


class Diagnoser:
    """Diagnoses each GitHub run as it fails, in the background, so that its alert can say why.

    `on_news` is called when a run has failed, and again when its diagnosis is stored.
    """

    def __init__(
        self, ledger: Ledger, config: Config, github: GitHub, on_news: Callable[[], None] = lambda: None
    ) -> None:
        self._ledger, self._config, self._github, self._on_news = ledger, config, github, on_news
        self._lock = Lock()
        self._pending: set[Future[None]] = set()
        self._pool = ThreadPoolExecutor(8, "diagnose")
        # Earlier failures have been reported already, with a diagnosis or without.
        with ledger.read() as db:
            self._revision = slots.last_revision(db)

    def run(self, wait_seconds: float = _WAIT_SECONDS) -> None:
        with self._lock, self._ledger.read() as db:
            changed = slots.changed_since(db, self._revision, _BATCH)
            self._revision = changed[-1].revision if changed else self._revision
            started = [self._pool.submit(self._diagnose, slot) for slot in changed if awaits_diagnosis(slot)]
            self._pending.update(started)
        if any(slot.state is State.FAILED for slot in changed):
            self._on_news()
        wait(started, wait_seconds)
        with self._lock:
            self._pending -= (done := {future for future in self._pending if future.done()})
        for future in done:
            future.result()

    def _diagnose(self, slot: Slot) -> None:
        diagnosis = diagnose(self._config, self._ledger, self._github, slot)
        with self._ledger.write() as db:
            for current in slots.by_ids(db, [slot.id]):
                if current.attempt == slot.attempt:
                    transitions.add_diagnosis(db, current, diagnosis, self._github.session.clock())
        self._on_news()


def diagnose(config: Config, ledger: Ledger, github: GitHub, slot: Slot) -> Diagnosis:
    """Collect a failed run's results out of turn, and explain them. With GitHub down, it is empty."""
    run, session = Collected(), github.session
    if slot.run_id and session.status(slot.repo).share_left(session.clock()) >= RESERVE:
        run = LogCollector(config, ledger, github).collect(slot, usable_index(config, slot.repo))
    found = consequences(config, slot.repo, run.results, run.unreached)
    culprit = next((job for job in run.jobs if has_failed(job) or job.conclusion == "cancelled"), None)
    if culprit is None:
        return found
    found = replace(found, job=hide_secrets(culprit.name, config.env)[:_LONGEST_NAME])
    if has_failed(culprit) and not culprit.has_started:
        cause = _why_not_started(github, slot.repo, culprit)
        why = hide_secrets(cause, config.env)[:_LONGEST_CAUSE] if cause else _CAUSE_UNKNOWN
        # Billing is by far the commonest cause, so one that cannot be read is counted with it.
        return replace(found, error=why, never_started=True, billing=not cause or is_about_billing(cause))
    steps = (step.name for step in culprit.steps if step.conclusion in {"failure", "timed_out", "cancelled"})
    step = hide_secrets(next(steps, ""), config.env)[:_LONGEST_NAME]
    return replace(found, step=step or None, error=run.error)


def consequences(
    config: Config, repo: str, results: Iterable[Result], unreached: Collection[str] = ()
) -> Diagnosis:
    """Name what failed, the models that were not built as a result, and the other repos that read them."""
    bad = [result for result in results if result.status in {Status.FAILED, Status.SKIPPED}]
    if not bad and not unreached:
        return Diagnosis()
    lineage, names = Lineage(load_indexes(config).by_repo), set(unreached)
    missed = sorted(key for key in lineage.built if dotted(key) in names)
    unbuilt = [result for result in bad if not result.is_test]
    skipped = [result.label for result in unbuilt if result.status is Status.SKIPPED]
    readers = lineage.repos_downstream([*(result.key for result in unbuilt if result.key), *missed])
    return Diagnosis(
        failed=tuple(dict.fromkeys(each.label for each in bad if each.status is Status.FAILED))[:MOST_NAMES],
        stale=tuple(dict.fromkeys([*skipped, *map(dotted, missed)]))[:MOST_NAMES],
        readers=tuple(sorted(readers - {repo})),
    )


def _why_not_started(github: GitHub, repo: str, job: Job) -> str | None:
    try:
        return " ".join(github.failure_annotations(repo, job.id))
    except GitHubError:
        return None
