"""The contents endpoint: a repo's files and folders."""

import json
from base64 import encodebytes
from hashlib import sha1
from urllib.parse import quote

from fsc_orchestration.demo.github.messages import Refusal, Reply, Request, json_reply, not_found
from fsc_orchestration.demo.github.model import Repo, Workflow
from fsc_orchestration.demo.github.payloads import Payload, repo_url

# Above this GitHub leaves the content out of the JSON, and only the raw form has it.
_LARGEST_IN_JSON = 1024 * 1024


def get_contents(request: Request, repo: Repo, path: str) -> Reply:
    if (ref := request.query.get("ref", repo.default_branch)) not in repo.refs:
        raise Refusal(404, f"No commit found for the ref {ref}")
    files = {workflow.path: _plain_file(workflow) for workflow in repo.workflows.values()} | repo.files
    path = path.strip("/")
    if path not in files:
        return _folder(request, repo, files, path)
    content = files[path]
    if ".raw" in request.headers.get("accept", ""):
        return Reply(200, {"content-type": "application/vnd.github.raw"}, content)
    fits = len(content) <= _LARGEST_IN_JSON
    encoded = {
        "encoding": "base64" if fits else "none",
        "content": encodebytes(content).decode() if fits else "",
    }
    return json_reply(_entry(request, repo, files, path) | encoded)


def _folder(request: Request, repo: Repo, files: dict[str, bytes], path: str) -> Reply:
    start = f"{path}/" if path else ""
    children = {
        start + file.removeprefix(start).partition("/")[0] for file in files if file.startswith(start)
    }
    if not children:
        raise not_found()
    return json_reply([_entry(request, repo, files, child) for child in sorted(children)])


def _entry(request: Request, repo: Repo, files: dict[str, bytes], path: str) -> Payload:
    is_file = path in files
    content = (
        files[path] if is_file else b"".join(files[file] for file in files if file.startswith(f"{path}/"))
    )
    return {
        "type": "file" if is_file else "dir",
        "name": path.rpartition("/")[2],
        "path": path,
        "size": len(content) if is_file else 0,
        "sha": sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest(),
        "url": f"{repo_url(repo, request.site)}/contents/{quote(path)}",
    }


def _plain_file(workflow: Workflow) -> bytes:
    """A workflow that was given no file gets one that agrees with its settings."""
    trigger = "workflow_dispatch" if workflow.dispatchable else "push"
    inputs = (
        f"    inputs: {json.dumps(workflow.inputs)}\n" if workflow.dispatchable and workflow.inputs else ""
    )
    jobs = "jobs:\n  run_dbt_jobs:\n    runs-on: ubuntu-latest\n    steps:\n      - run: dbt run\n"
    return f"name: {json.dumps(workflow.name)}\non:\n  {trigger}:\n{inputs}{jobs}".encode()
