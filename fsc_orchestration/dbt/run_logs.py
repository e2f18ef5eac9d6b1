"""Fetching a GitHub run's logs, within bounds."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from fsc_orchestration.dbt.log_text import LogText
from fsc_orchestration.dbt.results import Result
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError, Job

MOST_JOBS = 20
MAX_LOG_BYTES = 500_000_000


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
