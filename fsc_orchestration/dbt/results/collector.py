"""Fetching the logs of finished GitHub runs, once each, and recording what dbt built."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, select

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.cache import load_index
from fsc_orchestration.dbt.manifest.parser import Index, ManifestError, RelationKey
from fsc_orchestration.dbt.results.log_parser import LogText, Result, Status, locate
from fsc_orchestration.dbt.results.store import save_results
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, Job, NotSentError
from fsc_orchestration.github.rate_limit import share_api_statuses
from fsc_orchestration.ledger import schema, slots, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Slot, State

MOST_JOBS = 20
MAX_LOG_BYTES = 500_000_000

CURSOR = "dbt logs"
# Logs are the first thing to wait when the hourly budget runs down.
SPARE_SHARE = 0.5
# Of the runs that are older than this, only each workflow's latest is worth its requests.
EVERY_RUN_WITHIN = timedelta(hours=1)
GIVE_UP_AFTER = timedelta(minutes=10)
_SECONDS_A_TICK, _SECONDS_A_RUN = 15, 20
_BATCH = 2_000
# More than a workflow has in an hour, since runs that lie past a held cursor are met again.
_RUNS_REMEMBERED = 100
_ENDED = (State.SUCCEEDED, State.FAILED, State.CANCELLED, State.RETRYING)


class RunLogs(NamedTuple):
    texts: list[LogText]
    is_whole: bool
    error: GitHubError | None = None
    """Why a log that exists could not be read."""

    @property
    def results(self) -> list[Result]:
        return list({name: result for text in self.texts for name, result in text.results.items()}.values())


def has_failed(job: Job) -> bool:
    return job.conclusion in {"failure", "timed_out"}


def read_logs(
    github: GitHub, repo: str, jobs: Sequence[Job], *, target: str | None, seconds: float
) -> RunLogs:
    """Read the jobs that ran, in the order given, until the time is up. One bad log costs no other."""
    deadline = time.monotonic() + seconds
    ran = [job for job in jobs if job.has_started]
    texts, is_whole = [], len(ran) <= MOST_JOBS
    failure = None
    for job in ran[:MOST_JOBS]:
        texts.append(text := LogText(target))
        size = 0
        try:
            for chunk in github.log(repo, job.id):
                text.feed(chunk)
                size += len(chunk)
                if size > MAX_LOG_BYTES or time.monotonic() > deadline:
                    return RunLogs(texts, is_whole=False, error=failure)
        except GitHubError as error:
            is_whole = False
            failure = failure or (None if error.is_gone else error)
        text.end()
        if time.monotonic() > deadline:
            return RunLogs(texts, is_whole and job is ran[-1], failure)
    return RunLogs(texts, is_whole, failure)


def _results_of_every_job(logs: RunLogs, index: Index) -> list[Result]:
    """Return each job's results, since jobs may overlap. Passed tests count too: they end a failure."""
    results = [result for text in logs.texts for result in text.results.values()]
    return locate(results, index) + [result for result in results if result.status is Status.PASSED]


class KnownBuilds(Struct, frozen=True):
    builds: tuple[RelationKey, ...] = ()
    """The models that its last successful run built."""
    asked_with: tuple[tuple[str, str], ...] = ()
    """That run's ref and inputs. With others, the workflow may well build other models."""
    runs_read: tuple[tuple[int, int], ...] = ()
    """Its latest runs and their attempts. A slot changes after its end too, and must not be read again."""

    def expected_of(self, slot: Slot) -> set[RelationKey]:
        return set(self.builds) if self.asked_with == asked_with(slot) else set()


def known_builds(db: Connection, slot: Slot) -> KnownBuilds:
    table = schema.known_builds
    row = db.execute(select(table).filter_by(**slot.key._asdict())).first()
    return KnownBuilds(*row[2:]) if row else KnownBuilds()


def save_known_builds(db: Connection, slot: Slot, known: KnownBuilds) -> None:
    system_state.upsert(db, schema.known_builds, **slot.key._asdict(), **asdict(known))


def asked_with(slot: Slot) -> tuple[tuple[str, str], ...]:
    return ("", slot.request.ref or ""), *sorted(slot.request.inputs.items())


class LogRecorder:
    def __init__(
        self, config: Config, ledger: Ledger, github: GitHub, record: Callable[[Slot, Sequence[Result]], None]
    ) -> None:
        self._config, self._ledger, self._github, self._record = config, ledger, github, record

    def run(self) -> int:
        """Deal with runs until the time or the budget is used up, and return how many logs were read."""
        deadline, count = time.monotonic() + _SECONDS_A_TICK, 0
        with self._ledger.turn("dbt-logs") as is_ours:
            with self._ledger.read() as db:
                changed = slots.changed_since(db, system_state.cursor(db, CURSOR), _BATCH) if is_ours else []
            if changed:
                with self._ledger.write() as db:
                    share_api_statuses(db, self._github.session)
            reached, is_held = None, False
            try:
                for slot in changed:
                    if time.monotonic() > deadline:
                        break
                    if not self._github.session.status(slot.repo).can_spare(SPARE_SHARE, self._now()):
                        is_held = True  # The cursor stays here, but other credentials' runs go ahead.
                    elif found := self._wanted(slot):
                        if not self._read(slot, *found):
                            break
                        count += 1
                    reached = reached if is_held else slot.revision
            finally:
                if reached:
                    with self._ledger.write() as db:
                        system_state.save_cursor(db, CURSOR, reached)
        return count

    def _wanted(self, slot: Slot) -> tuple[Repo, Index] | None:
        repo = self._config.repo(slot.repo)
        if not (repo and slot.run_id and slot.ended_at and slot.state in _ENDED) or slot.is_native:
            return None
        with self._ledger.read() as db:
            is_old = self._now() - slot.ended_at > EVERY_RUN_WITHIN
            if is_old and any(other.id != slot.id for other in slots.newest_in(db, slot.key, _ENDED)):
                return None
            if (slot.run_id, slot.attempt) in known_builds(db, slot).runs_read:
                return None
        with suppress(ManifestError):
            if index := load_index(self._config, repo):
                return repo, index
        return None

    def _read(self, slot: Slot, repo: Repo, index: Index) -> bool:
        """False: GitHub cannot be read just now, so the run keeps its place."""
        assert slot.run_id
        assert slot.ended_at
        try:
            jobs = self._github.jobs(slot.repo, slot.run_id)
            logs = read_logs(self._github, slot.repo, jobs, target=repo.dbt_target, seconds=_SECONDS_A_RUN)
            if logs.error:
                raise logs.error
        except NotSentError:
            return False
        except GitHubError as error:
            # One log that can never be fetched must not hold up all the others.
            is_refusal = error.status is not None and error.status < 500
            return is_refusal or self._now() - slot.ended_at > GIVE_UP_AFTER
        results = [result for result in locate(logs.results, index) if result.key]
        self._record(slot, results)
        nodes = _results_of_every_job(logs, index)
        with self._ledger.write() as db:
            save_results(
                db, slot.repo, nodes, ended_at=slot.ended_at, workflow=slot.workflow, run_url=slot.run_url
            )
            known = known_builds(db, slot)
            read = (*known.runs_read, (slot.run_id, slot.attempt))[-_RUNS_REMEMBERED:]
            if slot.state is State.SUCCEEDED and logs.is_whole:
                built = tuple(each.key for each in results if each.key and each.status is Status.BUILT)
                known = replace(known, builds=built, asked_with=asked_with(slot))
            save_known_builds(db, slot, replace(known, runs_read=read))
        return True

    def _now(self) -> datetime:
        return self._github.session.clock()
