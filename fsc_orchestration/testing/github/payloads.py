"""GitHub's JSON for each kind of thing, under its real field names."""

import json
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsc_orchestration.testing.github.model import Artifact, Attempt, Repo, Run, Site, Workflow

Payload = dict[str, Any]

# A job's id is its run's id, two digits for the attempt (GitHub allows 50 re-runs) and one for the job.
JOB_IDS_PER_RUN, JOB_IDS_PER_ATTEMPT = 1000, 10


def timestamp(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat()[:19] + "Z"


def account(login: str) -> Payload:
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def repo_url(repo: Repo, site: Site) -> str:
    return f"{site.api}/repos/{repo.name}"


def run_url(run: Run, site: Site) -> str:
    return f"{repo_url(run.workflow.repo, site)}/actions/runs/{run.id}"


def run_page_url(run: Run, site: Site) -> str:
    return f"{site.origin}/{run.workflow.repo.name}/actions/runs/{run.id}"


def repo_payload(repo: Repo, site: Site, *, may_write: bool) -> Payload:
    owner, _, name = repo.name.partition("/")
    return {
        "id": repo.id,
        "name": name,
        "full_name": repo.name,
        "owner": {"login": owner, "type": "Organization"},
        "private": True,
        "archived": repo.archived,
        "default_branch": repo.default_branch,
        "permissions": {"admin": False, "push": may_write, "pull": True},
        "url": repo_url(repo, site),
        "html_url": f"{site.origin}/{repo.name}",
    }


def workflow_payload(workflow: Workflow, site: Site) -> Payload:
    return {
        "id": workflow.id,
        "name": workflow.name,
        "path": workflow.path,
        "state": workflow.state,
        "url": f"{repo_url(workflow.repo, site)}/actions/workflows/{workflow.id}",
    }


def artifact_payload(artifact: Artifact, site: Site, now: datetime) -> Payload:
    run, repo = artifact.run, artifact.run.workflow.repo
    return {
        "id": artifact.id,
        "name": artifact.name,
        "size_in_bytes": len(artifact.archive),
        "archive_download_url": f"{repo_url(repo, site)}/actions/artifacts/{artifact.id}/zip",
        "expired": now >= artifact.expires_at,
        "created_at": timestamp(artifact.created_at),
        "expires_at": timestamp(artifact.expires_at),
        "workflow_run": {
            "id": run.id,
            "repository_id": repo.id,
            "head_repository_id": repo.id + 1_000_000 * artifact.is_from_fork,
            "head_branch": run.ref,
            "head_sha": repo.head_at(run.created_at),
        },
    }


def run_json(run: Run, attempt: Attempt, site: Site, now: datetime) -> bytes:
    return _run_json(run, attempt, attempt.status(now), run.workflow.repo.name, site)


# Polling lists the same runs again and again. The key holds everything that can change.
@lru_cache(maxsize=8192)
def _run_json(run: Run, attempt: Attempt, status: str, repo_name: str, site: Site) -> bytes:
    changed_at = {"completed": attempt.ends_at, "in_progress": attempt.starts_at}
    payload = {
        "id": run.id,
        "name": run.workflow.name,
        "display_title": run.workflow.name,
        "path": run.workflow.path,
        "workflow_id": run.workflow.id,
        "event": run.event,
        "status": status,
        "conclusion": attempt.conclusion if status == "completed" else None,
        "head_branch": run.ref,
        "head_sha": run.workflow.repo.head_at(run.created_at),
        "run_number": run.number,
        "run_attempt": attempt.number,
        "actor": account(run.actor),
        "triggering_actor": account(attempt.actor),
        "created_at": timestamp(run.created_at),
        # When the attempt was asked for. The wait for a runner shows only in the job's `started_at`.
        "run_started_at": timestamp(attempt.requested_at),
        "updated_at": timestamp(changed_at.get(status, attempt.requested_at)),
        "url": run_url(run, site),
        "html_url": run_page_url(run, site),
        "jobs_url": f"{run_url(run, site)}/jobs",
        "cancel_url": f"{run_url(run, site)}/cancel",
        "repository": {"id": run.workflow.repo.id, "full_name": repo_name},
    }
    return json.dumps(payload).encode()


def has_job(attempt: Attempt, now: datetime) -> bool:
    return attempt.released_at <= min(now, attempt.ends_at) and attempt.conclusion != "startup_failure"


def job_payloads(run: Run, attempt: Attempt, site: Site, now: datetime) -> list[Payload]:
    first_id = run.id * JOB_IDS_PER_RUN + attempt.number * JOB_IDS_PER_ATTEMPT
    jobs = [_job(run, attempt, first_id, site, now, started=attempt.has_started(now))]
    if attempt.outcome.cancelled_sibling:
        sibling = _job(run, attempt, first_id + 1, site, now, started=False)
        ending = {"conclusion": "cancelled"} if sibling["conclusion"] else {"status": "queued"}
        jobs.insert(0, sibling | ending | {"name": "sibling"})
    return jobs


def _job(run: Run, attempt: Attempt, job_id: int, site: Site, now: datetime, *, started: bool) -> Payload:
    status = attempt.status(now)
    # A job that has no runner has a `started_at` all the same.
    started_at = timestamp(attempt.starts_at if started else attempt.released_at)
    progress = {
        "status": status,
        "conclusion": attempt.conclusion if status == "completed" else None,
        "started_at": started_at,
        "completed_at": timestamp(attempt.ends_at) if status == "completed" else None,
    }
    set_up = progress | {"status": "completed", "conclusion": "success", "completed_at": started_at}
    steps = [
        {"number": 1, "name": "Set up job"} | set_up,
        {"number": 2, "name": attempt.outcome.step} | progress,
    ]
    return progress | {
        "id": job_id,
        "run_id": run.id,
        "run_attempt": attempt.number,
        "name": attempt.outcome.job,
        "created_at": timestamp(attempt.released_at),
        "steps": steps if started else [],
        "runner_id": 1 if started else 0,
        "url": f"{repo_url(run.workflow.repo, site)}/actions/jobs/{job_id}",
        "check_run_url": f"{repo_url(run.workflow.repo, site)}/check-runs/{job_id}",
        "html_url": f"{run_page_url(run, site)}/job/{job_id}",
    }
