"""What lies outside the API and takes no token: log downloads and a run's page."""

import re
from datetime import UTC
from html import escape

from fsc_orchestration.demo.github.messages import Refusal, Reply, Request, not_found
from fsc_orchestration.demo.github.model import Attempt, Run
from fsc_orchestration.demo.github.payloads import JOB_IDS_PER_RUN
from fsc_orchestration.demo.github.world import World
from fsc_orchestration.times import format_instant

_LINK_SECONDS = 60
_LOG = re.compile(r"/job-logs/(\d+)/until-(\d+)")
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
    if match := _LOG.fullmatch(request.path):
        return _download_log(world, request, int(match[1]), int(match[2]))
    if match := _RUN_PAGE.fullmatch(request.path):
        return _run_page(world, request, int(match[1]))
    return None


def find_job(world: World, job_id: int) -> tuple[Run, Attempt]:
    run_id, number = divmod(job_id, JOB_IDS_PER_RUN)
    run = world.runs_by_id.get(run_id)
    if run is None or not 1 <= number <= len(run.attempts):
        raise not_found()
    return run, run.attempts[number - 1]


def log_link(request: Request, job_id: int) -> str:
    return f"{request.site.origin}/job-logs/{job_id}/until-{int(request.now.timestamp()) + _LINK_SECONDS}"


def _download_log(world: World, request: Request, job_id: int, expires: int) -> Reply:
    if "authorization" in request.headers:
        raise Refusal(401, "The link is already signed. Send no Authorization header.")
    if request.now.timestamp() > expires:
        raise Refusal(403, "The link has expired.")
    log = _stamped_log(find_job(world, job_id)[1]).encode()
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
