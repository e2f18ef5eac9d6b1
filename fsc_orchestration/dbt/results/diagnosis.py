"""Why a GitHub run failed, and who is left with stale data."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

from msgspec.structs import replace

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import load_indexes
from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import Index, RelationKey
from fsc_orchestration.dbt.results.collector import RunLogs, has_failed, known_builds, read_logs
from fsc_orchestration.dbt.results.log_parser import consequences, locate
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, Job
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.github.refusals import is_about_billing
from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.database import Ledger, LedgerError, open_ledger
from fsc_orchestration.ledger.model import Diagnosis, Slot, State
from fsc_orchestration.text import hide_secrets

_SECONDS, _LONGEST_NAME, _LONGEST_CAUSE = 20, 200, 500
_CAUSE_UNKNOWN = (
    "Most often a payment has failed or a spending limit is reached. The run's page has the cause;"
    " with read access to Checks, we would quote it here."
)

_BATCH = 5_000
_WAIT_SECONDS = 2


def diagnose(config: Config, github: GitHub, slot: Slot) -> Diagnosis:
    """Tell as much as can be seen. When GitHub cannot be read, that is nothing: the alert goes out anyway."""
    jobs: list[Job] = []
    logs = RunLogs([], is_whole=False)
    repo, session = config.repo(slot.repo), github.session
    with suppress(GitHubError):
        if slot.run_id and session.status(slot.repo).share_left(session.clock()) >= RESERVE:
            jobs = github.jobs(slot.repo, slot.run_id)
            jobs = sorted(jobs, key=lambda job: (not has_failed(job), not job.has_started))
            target = repo.dbt_target if repo else None
            logs = read_logs(github, slot.repo, jobs, target=target, seconds=_SECONDS)
    found = _consequences(config, slot, logs)
    culprit = next((job for job in jobs if has_failed(job) or job.conclusion == "cancelled"), None)
    if culprit is None:
        return found
    found = replace(found, job=hide_secrets(culprit.name, config.env)[:_LONGEST_NAME])
    if has_failed(culprit) and not culprit.has_started:
        cause = _why_not_started(github, slot.repo, culprit)
        why = hide_secrets(cause, config.env)[:_LONGEST_CAUSE] if cause else _CAUSE_UNKNOWN
        # Billing is by far the commonest cause, so one that cannot be read is counted with it.
        return replace(found, error=why, never_started=True, billing=not cause or is_about_billing(cause))
    steps = (step.name for step in culprit.steps if step.conclusion in {"failure", "timed_out", "cancelled"})
    error = logs.texts[0].error(config.env) if logs.texts and has_failed(culprit) else None
    return replace(
        found,
        step=hide_secrets(next(steps, ""), config.env)[:_LONGEST_NAME] or None,
        error=error,
    )


def _why_not_started(github: GitHub, repo: str, job: Job) -> str | None:
    try:
        return " ".join(github.failure_annotations(repo, job.id))
    except GitHubError:
        return None


def _consequences(config: Config, slot: Slot, logs: RunLogs) -> Diagnosis:
    expected = _usually_built(config, slot) if logs.is_whole else set()
    if not expected and not logs.results:
        return Diagnosis()
    lineage = Lineage(load_indexes(config).by_repo)
    results = locate(logs.results, lineage.indexes.get(slot.repo, Index()))
    seen = {result.key for result in results if not result.is_test}
    unreached = [key for key in expected if key in lineage.built and key not in seen]
    return consequences(results, lineage, slot.repo, unreached)


def _usually_built(config: Config, slot: Slot) -> set[RelationKey]:
    try:
        with closing(open_ledger(config)) as ledger, ledger.read() as db:
            return known_builds(db, slot).expected_of(slot)
    except LedgerError:
        return set()


class Diagnoser:
    def __init__(self, ledger: Ledger, config: Config, github: GitHub) -> None:
        self._ledger, self._config, self._github = ledger, config, github
        self._pool = ThreadPoolExecutor(4, "diagnose")
        # Earlier failures have been told already, with a diagnosis or without.
        with ledger.read() as db:
            self._revision = slots.last_revision(db)

    def run(self) -> None:
        with self._ledger.read() as db:
            changed = slots.changed_since(db, self._revision, _BATCH)
        self._revision = changed[-1].revision if changed else self._revision
        failed = (s for s in changed if s.state is State.FAILED and s.diagnosis is None and not s.is_native)
        done, _ = wait([self._pool.submit(self._diagnose, slot) for slot in failed], _WAIT_SECONDS)
        for future in done:
            future.result()

    def _diagnose(self, slot: Slot) -> None:
        diagnosis = diagnose(self._config, self._github, slot)
        with self._ledger.write() as db:
            for current in slots.by_ids(db, [slot.id]):
                if current.attempt == slot.attempt:
                    transitions.add_diagnosis(db, current, diagnosis, self._github.session.clock())
