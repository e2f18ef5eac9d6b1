"""Fetching the log of each ended GitHub run once, and saving dbt's results from it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import load_index
from fsc_orchestration.dbt.manifest.parser import Index, ManifestError
from fsc_orchestration.dbt.results.locator import Locator
from fsc_orchestration.dbt.results.log_parser import MASK, LogParser, Result
from fsc_orchestration.dbt.results.store import Origin, RunResults, save_results, save_run_end
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, Job, NotSentError
from fsc_orchestration.github.rate_limit import share_api_statuses
from fsc_orchestration.ledger import models, slots, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.models import RunLog

MOST_JOBS = 20
MAX_LOG_BYTES = 500_000_000

CURSOR = "dbt logs"
# Logs are the first thing to wait when the hourly budget runs down.
SPARE_SHARE = 0.5
# Of the runs that are older than this, only each row's latest is worth its requests.
EVERY_RUN_WITHIN = timedelta(hours=1)
GIVE_UP_AFTER = timedelta(minutes=10)
# A failed run's log is read at once, for its alert. This is how long that may take.
DIAGNOSED_WITHIN = timedelta(minutes=1)
# A slot may change after its end, and its log must not be read again then.
_REMEMBERED_FOR = timedelta(days=2)
_SECONDS_A_TICK, _SECONDS_A_RUN = 15, 20
_BATCH = 2_000
_ENDED = (State.SUCCEEDED, State.FAILED, State.CANCELLED, State.RETRYING)


class Collected(NamedTuple):
    """What the jobs of one run, and their logs, showed."""

    jobs: Sequence[Job] = ()
    """Those that failed come first."""
    results: Sequence[Result] = ()
    unreached: Sequence[str] = ()
    """The models that the run usually builds, and that it failed before coming to."""
    error: str | None = None
    is_saved: bool = False


class _Logs(NamedTuple):
    parsed: list[LogParser]
    is_whole: bool
    failure: GitHubError | None = None
    """Why a log that exists could not be fetched."""


def has_failed(job: Job) -> bool:
    return job.conclusion in {"failure", "timed_out"}


def usable_index(config: Config, repo_name: str) -> Index | None:
    with suppress(ManifestError):
        return load_index(config, repo) if (repo := config.repo(repo_name)) else None
    return None


class LogCollector:
    def __init__(self, config: Config, ledger: Ledger, github: GitHub) -> None:
        self._config, self._ledger, self._github = config, ledger, github

    def run(self) -> int:
        """Read waiting logs until the time or the budget is used up, and return how many were read."""
        deadline, count = time.monotonic() + _SECONDS_A_TICK, 0
        index_of = cache(lambda repo: usable_index(self._config, repo))
        with self._ledger.turn("dbt-logs") as is_ours:
            for log in self._waiting_logs() if is_ours else ():
                if time.monotonic() > deadline:
                    break
                can_spare = self._github.session.status(log.repo).can_spare(SPARE_SHARE, self._now())
                if can_spare and (index := index_of(log.repo)) and (slot := self._slot_to_read(log)):
                    if not self.collect(slot, index).is_saved:
                        break  # GitHub is failing, and the next log would fare no better.
                    count += 1
        return count

    def collect(self, slot: Slot, index: Index | None) -> Collected:
        """Read a run's logs and save its results. While GitHub fails, or without `index`, none are saved."""
        jobs: list[Job] = []
        try:
            assert slot.run_id
            jobs = self._github.jobs(slot.repo, slot.run_id)
            jobs = sorted(jobs, key=lambda job: (not has_failed(job), not job.has_started))
            logs = self._read_logs(slot.repo, jobs)
        except GitHubError as error:
            logs = _Logs([], is_whole=False, failure=error)
        locator, env = Locator(index or Index()), self._config.env
        results = [result for log in logs.parsed for result in locator.results_of(log, env)]
        error_text = logs.parsed[0].error(env) if logs.parsed and has_failed(jobs[0]) else None
        if index is None or slot.ended_at is None or self._is_worth_a_retry(logs.failure, slot.ended_at):
            return Collected(jobs, results, error=error_text)
        run = RunResults(
            results=results,
            conclusion=slot.conclusion,
            ended_at=slot.ended_at,
            error=error_text,
            why_incomplete=_why_incomplete(logs, results),
        )
        origin = Origin(repo=slot.repo, workflow=slot.workflow, run_url=slot.run_url)
        with self._ledger.write() as db:
            save_results(db, origin, results, slot.ended_at)
            unreached = save_run_end(db, slot, origin, run)
            models.mark_log_read(db, models.add_log(db, slot))
        return Collected(jobs, results, unreached, error_text, is_saved=True)

    def _waiting_logs(self) -> list[RunLog]:
        """Put the runs that have ended in line, and take out those that a later run has made needless."""
        with self._ledger.read() as db:
            changed = slots.changed_since(db, system_state.cursor(db, CURSOR), _BATCH)
        if changed:
            with self._ledger.write() as db:
                for slot in changed:
                    if slot.run_id and slot.ended_at and slot.state in _ENDED and not slot.is_native:
                        models.add_log(db, slot)
                system_state.save_cursor(db, CURSOR, changed[-1].revision)
                models.prune_read_logs(db, self._now() - _REMEMBERED_FOR)
                share_api_statuses(db, self._github.session)
        with self._ledger.read() as db:
            waiting = models.unread_logs(db)
        latest = {(log.repo, log.workflow, log.work): log for log in waiting}.values()
        wanted = {*latest, *(log for log in waiting if self._now() - log.ended_at <= EVERY_RUN_WITHIN)}
        self._pass_over([log for log in waiting if log not in wanted])
        # With more slots to come, the latest of each row is not known yet.
        return [log for log in waiting if log in wanted and len(changed) < _BATCH]

    def _slot_to_read(self, log: RunLog) -> Slot | None:
        with self._ledger.read() as db:
            slot = next(iter(slots.by_ids(db, [log.slot_id])), None)
            is_unread = models.is_unread(db, log)
        if slot is None or slot.attempt != log.attempt or slot.state not in _ENDED:
            self._pass_over([log])  # GitHub now lists the jobs of a later attempt.
            return None
        awaits_diagnosis = slot.state is State.FAILED and slot.diagnosis is None
        if not is_unread or (awaits_diagnosis and self._now() - log.ended_at < DIAGNOSED_WITHIN):
            return None
        return slot

    def _pass_over(self, logs: Sequence[RunLog]) -> None:
        if logs:
            with self._ledger.write() as db:
                for log in logs:
                    models.mark_log_read(db, log)

    def _read_logs(self, repo_name: str, jobs: Sequence[Job]) -> _Logs:
        """Read the jobs that ran, in the order given, until the time is up. One bad log costs no other."""
        repo, deadline = self._config.repo(repo_name), time.monotonic() + _SECONDS_A_RUN
        ran = [job for job in jobs if job.has_started]
        parsed: list[LogParser] = []
        is_whole, failure = len(ran) <= MOST_JOBS, None
        for job in ran[:MOST_JOBS]:
            if time.monotonic() > deadline:
                return _Logs(parsed, is_whole=False, failure=failure)
            parsed.append(parser := LogParser(repo.dbt_target if repo else None))
            size = 0
            try:
                for chunk in self._github.log(repo_name, job.id):
                    parser.feed(chunk)
                    size += len(chunk)
                    if size > MAX_LOG_BYTES or time.monotonic() > deadline:
                        is_whole = False
                        break
            except GitHubError as error:
                is_whole, failure = False, failure or (None if error.is_gone else error)
            parser.end()
        return _Logs(parsed, is_whole, failure)

    def _is_worth_a_retry(self, failure: GitHubError | None, ended_at: datetime) -> bool:
        """One log that can never be fetched must not hold up all the others."""
        if failure is None or isinstance(failure, NotSentError):
            return failure is not None
        is_refusal = failure.status is not None and failure.status < 500
        return not is_refusal and self._now() - ended_at <= GIVE_UP_AFTER

    def _now(self) -> datetime:
        return self._github.session.clock()


def _why_incomplete(logs: _Logs, results: Sequence[Result]) -> str | None:
    if not logs.is_whole:
        return "The run's log could not be read to its end."
    if any(MASK in result.name for result in results if not result.is_test):
        return "GitHub masked model names in the run's log, because a secret has the same text."
    if not results and any(log.is_unreadable for log in logs.parsed):
        return "The run's log shows dbt, but no result that can be read. Is it run with --quiet?"
    return None
