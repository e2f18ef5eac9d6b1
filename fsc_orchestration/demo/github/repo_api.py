"""The endpoints under `/repos/{owner}/{name}`."""

import json
from urllib.parse import unquote

from fsc_orchestration.demo.github import payloads
from fsc_orchestration.demo.github.contents import get_contents
from fsc_orchestration.demo.github.dispatches import dispatch
from fsc_orchestration.demo.github.listing import list_runs, page
from fsc_orchestration.demo.github.messages import JSON, Refusal, Reply, Request, json_reply, not_found
from fsc_orchestration.demo.github.model import Attempt, Repo, Run, Workflow
from fsc_orchestration.demo.github.web import find_job, log_link
from fsc_orchestration.demo.github.world import World

_MOST_RERUNS = 50


def answer_repo(world: World, request: Request, repo: Repo, rest: str) -> Reply:
    """Answer for the part of the path that follows the repo."""
    site = request.site
    match request.method, *map(unquote, rest.split("/")[1:]):
        case ("GET",):
            return json_reply(payloads.repo_payload(repo, site, may_write=request.may_write))
        case "GET", "contents", *path:
            return get_contents(request, repo, "/".join(path))
        case "GET", "actions", "workflows":
            workflows = [payloads.workflow_payload(workflow, site) for workflow in repo.workflows.values()]
            return page(request, "workflows", workflows, _encode)
        case "GET", "actions", "workflows", key:
            return json_reply(payloads.workflow_payload(_workflow(repo, key), site))
        case "POST", "actions", "workflows", key, "dispatches":
            return dispatch(world, request, _workflow(repo, key))
        case "GET", "actions", "workflows", key, "runs":
            return list_runs(request, _workflow(repo, key).history, world.list_lag)
        case "GET", "actions", "runs":
            return list_runs(request, repo.history, world.list_lag)
        case _, "actions", "runs", run_id, *action if run_id.isdecimal():
            run = world.runs_by_id.get(int(run_id))
            if run and run.workflow.repo is repo:
                return _answer_run(world, request, run, action)
        case "GET", "actions", "jobs", job_id, "logs" if job_id.isdecimal():
            run, attempt = find_job(world, int(job_id))
            if run.workflow.repo is repo and attempt.status(request.now) == "completed":
                return Reply(302, {"location": log_link(request, int(job_id))})
    raise not_found()


def _answer_run(world: World, request: Request, run: Run, action: list[str]) -> Reply:
    is_open = request.now < run.latest.ends_at
    match request.method, *action:
        case ("GET",):
            return _run(request, run, run.latest)
        case "GET", "jobs":
            return _jobs(request, run, run.attempts if request.query.get("filter") == "all" else [run.latest])
        case "GET", "attempts", number:
            return _run(request, run, _attempt(run, number))
        case "GET", "attempts", number, "jobs":
            return _jobs(request, run, [_attempt(run, number)])
        case "POST", "cancel":
            if not is_open:
                raise Refusal(409, "Cannot cancel a workflow run that is completed.")
            run.workflow.end_attempt(run.latest, "cancelled", request.now)
            return json_reply({}, 202)
        case "POST", "rerun-failed-jobs":
            if is_open:
                raise Refusal(403, "This workflow is already running")
            if run.latest.conclusion in ("success", "startup_failure") or run.latest.number > _MOST_RERUNS:
                raise Refusal(403, "This workflow run cannot be retried")
            run.workflow.begin_attempt(run, request.actor, request.now)
            return json_reply({}, 201)
    raise not_found()


def _workflow(repo: Repo, file_or_id: str) -> Workflow:
    for workflow in repo.workflows.values():
        if file_or_id in (workflow.file, str(workflow.id)):
            return workflow
    raise not_found()


def _attempt(run: Run, number: str) -> Attempt:
    if not number.isdecimal() or not 1 <= int(number) <= len(run.attempts):
        raise not_found()
    return run.attempts[int(number) - 1]


def _run(request: Request, run: Run, attempt: Attempt) -> Reply:
    return Reply(200, {"content-type": JSON}, payloads.run_json(run, attempt, request.site, request.now))


def _jobs(request: Request, run: Run, attempts: list[Attempt]) -> Reply:
    with_jobs = [attempt for attempt in attempts if payloads.has_job(attempt, request.now)]
    jobs = [payloads.job_payload(run, attempt, request.site, request.now) for attempt in with_jobs]
    return page(request, "jobs", jobs, _encode)


def _encode(payload: payloads.Payload) -> bytes:
    return json.dumps(payload).encode()
