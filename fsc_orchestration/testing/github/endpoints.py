"""The endpoints under `/repos/{owner}/{name}`, downloads and a run's page."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from html import escape
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode

from fsc_orchestration.testing.github import payloads
from fsc_orchestration.testing.github.contents import get_blob, get_contents
from fsc_orchestration.testing.github.model import (
    JSON,
    NEVER,
    Attempt,
    History,
    Refusal,
    Reply,
    Repo,
    Request,
    Run,
    Workflow,
    json_reply,
    not_found,
)
from fsc_orchestration.testing.github.payloads import (
    JOB_IDS_PER_ATTEMPT,
    JOB_IDS_PER_RUN,
    Payload,
    run_json,
    run_page_url,
    run_url,
)
from fsc_orchestration.testing.github.state import World
from fsc_orchestration.times import format_instant, parse_instant

_MOST_RERUNS = 50


def answer_repo(world: World, request: Request, repo: Repo, rest: str) -> Reply:
    """Answer for the part of the path that follows the repo."""
    site = request.site
    match request.method, *map(unquote, rest.split("/")[1:]):
        case ("GET",):
            return json_reply(payloads.repo_payload(repo, site, may_write=request.may_write))
        case "GET", "contents", *path:
            return get_contents(request, repo, "/".join(path))
        case "GET", "git", "blobs", sha:
            return get_blob(repo, sha)
        case "GET", "actions", "artifacts":
            return _list_artifacts(request, repo)
        case "GET", "actions", "artifacts", artifact_id, "zip" if artifact_id.isdecimal():
            if artifact := repo.artifacts.get(int(artifact_id)):
                if request.now >= artifact.expires_at:
                    raise Refusal(410, "Artifact has expired")
                return Reply(302, {"location": _signed_link(request, "artifacts", artifact.id)})
        case "GET", "commits":
            return _commits(request, repo)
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
                return Reply(302, {"location": _signed_link(request, "job-logs", int(job_id))})
        case "GET", "check-runs", job_id, "annotations" if job_id.isdecimal():
            message = find_job(world, int(job_id))[1].outcome.never_starts
            return json_reply([{"annotation_level": "failure", "message": message}] if message else [])
    raise not_found()


def list_repos(world: World, request: Request) -> Reply | None:
    """Give None for any other path. Our repos are private, so a user's public list is empty."""
    repos = list(world.repos_by_id.values())
    match request.method, *request.path.lower().split("/")[1:]:
        case "GET", "orgs", owner, "repos" if owner not in world.people:
            if not (repos := [repo for repo in repos if repo.owner == owner]):
                raise not_found()
        case "GET", "users", owner, "repos" if owner in world.people:
            repos = []
        case "GET", "user", "repos":
            pass
        case _:
            return None
    return _bare_page(request, [payloads.repo_payload(own, request.site, may_write=False) for own in repos])


def _commits(request: Request, repo: Repo) -> Reply:
    since = _span(request.query.get("since", "*"))[0]
    commits = [
        {
            "sha": commit.sha,
            "commit": {"committer": {"date": payloads.timestamp(commit.made_at)}},
            "parents": [{"sha": parent.sha} for parent in repo.commits[:number][-1:]],
        }
        for number, commit in enumerate(repo.commits)
        if commit.made_at >= since and request.query.get("path", commit.path) == commit.path
    ]
    return _bare_page(request, commits[::-1])


def _list_artifacts(request: Request, repo: Repo) -> Reply:
    named = [each for each in repo.artifacts.values() if request.query.get("name", each.name) == each.name]
    listed = [payloads.artifact_payload(each, request.site, request.now) for each in reversed(named)]
    return page(request, "artifacts", listed, _encode)


def _bare_page(request: Request, items: list[Payload]) -> Reply:
    reply = page(request, "items", items, _encode)
    reply.body = json.dumps(json.loads(reply.body)["items"]).encode()
    return reply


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
            if (request.now - run.latest.requested_at).total_seconds() < run.latest.outcome.not_queued:
                raise Refusal(409, "Cannot cancel a workflow run that has not been queued yet.")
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
    jobs = [job for each in with_jobs for job in payloads.job_payloads(run, each, request.site, request.now)]
    return page(request, "jobs", jobs, _encode)


def _encode(payload: payloads.Payload) -> bytes:
    return json.dumps(payload).encode()


_MOST_INPUTS = 25
_MOST_INPUT_CHARACTERS = 65_535
_ALWAYS_GIVES_DETAILS_SINCE = "2026-03-10"


def dispatch(world: World, request: Request, workflow: Workflow) -> Reply:
    body = _read_body(request.body)
    if world.refuses_run_details and "return_run_details" in body:
        raise Refusal(422, 'Invalid request.\n\n"return_run_details" is not a permitted key.')
    ref = body["ref"].removeprefix("refs/heads/").removeprefix("refs/tags/")
    inputs = body.get("inputs") or {}
    if objection := _objection_to_workflow(workflow, ref) or _objection_to_inputs(workflow, inputs):
        raise Refusal(422, objection)
    if world.create_lag:
        world.start_run_later(workflow, actor=request.actor, ref=ref, inputs=inputs)
        return Reply(204)
    run_id = world.start_run(workflow.repo.name, workflow.file, actor=request.actor, ref=ref, inputs=inputs)
    version = request.headers.get("x-github-api-version", "")
    if not body.get("return_run_details") and version < _ALWAYS_GIVES_DETAILS_SINCE:
        return Reply(204)
    run, site = world.runs_by_id[run_id], request.site
    return json_reply(
        {"workflow_run_id": run_id, "run_url": run_url(run, site), "html_url": run_page_url(run, site)}
    )


def _read_body(raw: bytes) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except ValueError:
        raise Refusal(400, "Problems parsing JSON") from None
    if not isinstance(body, dict) or not isinstance(body.get("ref"), str):
        raise Refusal(422, 'Invalid request.\n\n"ref" wasn\'t supplied.')
    if not isinstance(body.get("inputs") or {}, dict):
        raise Refusal(422, 'Invalid request.\n\n"inputs" is not an object.')
    return body


def _objection_to_workflow(workflow: Workflow, ref: str) -> str | None:
    if not workflow.repo.actions_enabled:
        return "Actions has been disabled for this repository."
    if workflow.state != "active":
        return "Cannot trigger a 'workflow_dispatch' on a disabled workflow"
    if ref not in workflow.repo.refs:
        return f"No ref found for: {ref}"
    if not workflow.dispatchable:
        return "Workflow does not have 'workflow_dispatch' trigger"
    return None


def _objection_to_inputs(workflow: Workflow, inputs: Mapping[str, Any]) -> str | None:
    if len(inputs) > _MOST_INPUTS:
        return f"Invalid request.\n\nNo more than {_MOST_INPUTS} properties are allowed."
    if len(json.dumps(inputs, ensure_ascii=False)) > _MOST_INPUT_CHARACTERS:
        return "inputs are too large."
    if unexpected := [name for name in inputs if name not in workflow.inputs]:
        return f"Unexpected inputs provided: {json.dumps(unexpected)}"
    for name, declared in workflow.inputs.items():
        allowed = (
            ("true", "false", True, False) if declared.get("type") == "boolean" else declared.get("options")
        )
        if name not in inputs:
            if declared.get("required") and "default" not in declared:
                return f"Required input '{name}' not provided"
        elif allowed and inputs[name] not in allowed:
            return f"Provided value '{inputs[name]}' for input '{name}' not in the list of allowed values"
    return None


Item = TypeVar("Item")

_MOST_FILTERED = 1000
_ALWAYS = datetime.min.replace(tzinfo=UTC)
_OPEN = ("pending", "queued", "in_progress", "waiting", "requested")
_FIELDS = {"actor": "actor", "branch": "ref", "event": "event"}
_FILTERS = {*_FIELDS, "status", "created"}
_created_at = attrgetter("created_at")


def list_runs(request: Request, history: History, lag: float) -> Reply:
    query, now = request.query, request.now
    runs = history.open_runs(now) if query.get("status") in _OPEN else history.runs
    since, until = _created_range(query.get("created", "*..*"))
    first = bisect_left(runs, since, key=_created_at)
    visible = bisect_right(runs, now - timedelta(seconds=lag), key=_created_at)
    # Positions, not runs, so that a page of a long history copies nothing.
    newest_first: Sequence[int] = range(first, min(visible, bisect_left(runs, until, key=_created_at)))[::-1]
    if not _FILTERS.isdisjoint(query):
        matching = (position for position in newest_first if _matches(runs[position], request))
        newest_first = list(islice(matching, _MOST_FILTERED))
    return page(
        request, "workflow_runs", newest_first, lambda n: run_json(runs[n], runs[n].latest, request.site, now)
    )


def page[Item](request: Request, key: str, items: Sequence[Item], encode: Callable[[Item], bytes]) -> Reply:
    size, number = min(_positive(request, "per_page", 30), 100), _positive(request, "page", 1)
    shown = b", ".join(map(encode, items[(number - 1) * size : number * size]))
    body = b'{"total_count": %d, "%s": [%s]}' % (len(items), key.encode(), shown)
    last = -(-len(items) // size)
    neighbours = {"prev": number - 1, "first": 1} if number > 1 else {}
    neighbours |= {"next": number + 1, "last": last} if number < last else {}
    links = ", ".join(
        f'<{request.site.api}{request.path}?{urlencode({**request.query, "page": target})}>; rel="{relation}"'
        for relation, target in neighbours.items()
    )
    return Reply(200, {"content-type": JSON} | ({"link": links} if links else {}), body)


def _positive(request: Request, name: str, default: int) -> int:
    text = request.query.get(name, "")
    return (int(text) if text.isdecimal() else 0) or default


def _matches(run: Run, request: Request) -> bool:
    for name, field in _FIELDS.items():
        if name in request.query and request.query[name] != getattr(run, field):
            return False
    wanted, status = request.query.get("status"), run.latest.status(request.now)
    return wanted in (None, status) or (status == "completed" and wanted == run.latest.conclusion)


def _created_range(text: str) -> tuple[datetime, datetime]:
    """Read search syntax (`>=a`, `<b`, `a..b`, `a`) as a half-open range."""
    first, dots, last = text.lstrip("<>=").partition("..")
    start, end = _span(first)
    if dots:
        return start, _span(last)[1]
    ranges = {">=": (start, NEVER), ">": (end, NEVER), "<=": (_ALWAYS, end), "<": (_ALWAYS, start)}
    return ranges.get(text.removesuffix(first), (start, end))


def _span(text: str) -> tuple[datetime, datetime]:
    """Give the whole day or second that a date or a time names."""
    if text == "*":
        return _ALWAYS, NEVER
    try:
        start = parse_instant(text).replace(microsecond=0)
    except ValueError as error:
        raise Refusal(422, f"Validation Failed: {error}") from None
    return start, start + (timedelta(seconds=1) if "T" in text else timedelta(days=1))


_LINK_SECONDS = 60
_SIGNED_LINK = re.compile(r"/(job-logs|artifacts)/(\d+)/until-(\d+)")
_RUN_PAGE = re.compile(r"/(?!repositories/)[^/]+/[^/]+/actions/runs/(\d+)(?:/(?:job|attempts)/\d+)?")
_RANGE = re.compile(r"bytes=(?:(\d+)-(\d*)|-(\d+))")
_PAGE = """<!doctype html>
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<body style="font: 16px/1.5 system-ui; max-width: 60rem; margin: 3rem auto; padding: 0 1rem">
<h1>{title}</h1>
<p><strong>{state}</strong> &middot; attempt {attempt} &middot; started by {actor} at {created_at}</p>
<pre style="white-space: pre-wrap">{log}</pre>
<p><small>This is a stand-in for GitHub. Nothing really ran.</small></p>
"""


def answer_web(world: World, request: Request) -> Reply | None:
    """Give None when the path is the API's."""
    if match := _SIGNED_LINK.fullmatch(request.path):
        return _download(world, request, match[1], int(match[2]), int(match[3]))
    if match := _RUN_PAGE.fullmatch(request.path):
        return _run_page(world, request, int(match[1]))
    return None


def find_job(world: World, job_id: int) -> tuple[Run, Attempt]:
    run_id, number = job_id // JOB_IDS_PER_RUN, job_id % JOB_IDS_PER_RUN // JOB_IDS_PER_ATTEMPT
    run = world.runs_by_id.get(run_id)
    if run is None or not 1 <= number <= len(run.attempts):
        raise not_found()
    return run, run.attempts[number - 1]


def _signed_link(request: Request, kind: str, id: int) -> str:
    return f"{request.site.origin}/{kind}/{id}/until-{int(request.now.timestamp()) + _LINK_SECONDS}"


def _download(world: World, request: Request, kind: str, id: int, expires: int) -> Reply:
    if "authorization" in request.headers:
        raise Refusal(401, "The link is already signed. Send no Authorization header.")
    if request.now.timestamp() > expires:
        raise Refusal(403, "The link has expired.")
    if kind == "job-logs":
        return _download_log(world, request, id)
    for repo in world.repos_by_id.values():
        if id in repo.artifacts:
            return Reply(200, {"content-type": "application/zip"}, repo.artifacts[id].archive)
    raise not_found()


def _download_log(world: World, request: Request, job_id: int) -> Reply:
    attempt = find_job(world, job_id)[1]
    if job_id % JOB_IDS_PER_ATTEMPT or not attempt.has_started(request.now):
        # The API redirects for any job. It is the blob store that has no log for one that never ran.
        return Reply(404, {"content-type": "application/xml"}, b"<Error><Code>BlobNotFound</Code></Error>")
    log = _stamped_log(attempt).encode()
    headers = {"content-type": "text/plain", "accept-ranges": "bytes"}
    wanted = _RANGE.fullmatch(request.headers.get("range", ""))
    if wanted is None:
        return Reply(200, headers, log)
    start = int(wanted[1]) if wanted[1] else max(len(log) - int(wanted[3]), 0)
    part = log[start : int(wanted[2]) + 1 if wanted[2] else None]
    if not part:
        return Reply(416, {"content-range": f"bytes */{len(log)}"})
    return Reply(206, headers | {"content-range": f"bytes {start}-{start + len(part) - 1}/{len(log)}"}, part)


def _stamped_log(attempt: Attempt) -> str:
    stamp = f"{attempt.ends_at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z"
    return "".join(f"{stamp} {line}\n" for line in attempt.outcome.log.splitlines())


def _run_page(world: World, request: Request, run_id: int) -> Reply:
    if (run := world.runs_by_id.get(run_id)) is None:
        raise not_found()
    state = run.state(request.now)
    fields = {
        "title": f"{state.repo}: {run.workflow.name} #{state.number}",
        "state": state.conclusion or state.status.replace("_", " "),
        "attempt": str(state.attempt),
        "actor": state.actor,
        "created_at": format_instant(state.created_at),
        "log": _stamped_log(run.latest) if state.conclusion else "The log appears when the run ends.",
    }
    page = _PAGE.format_map({name: escape(text) for name, text in fields.items()})
    headers = {"content-type": "text/html; charset=utf-8"} | ({} if state.conclusion else {"refresh": "2"})
    return Reply(200, headers, page.encode(errors="replace"))
