"""The endpoints that read a repo's files, with GitHub's limits on their size."""

import json
from base64 import encodebytes
from hashlib import sha1
from urllib.parse import quote

from fsc_orchestration.testing.github.model import (
    Refusal,
    Reply,
    Repo,
    Request,
    Workflow,
    json_reply,
    not_found,
)
from fsc_orchestration.testing.github.payloads import Payload, repo_url

# Above this GitHub leaves the content out of the JSON, and only the raw form has it.
_LARGEST_IN_JSON = 1024 * 1024
_LARGEST = 100 * 1024 * 1024


def get_contents(request: Request, repo: Repo, path: str) -> Reply:
    ref = request.query.get("ref", repo.default_branch)
    if commit := next((commit for commit in repo.commits if commit.sha == ref), None):
        files = dict(commit.files)
    elif ref in repo.branch_files:
        files = repo.branch_files[ref]
    elif ref in repo.refs:
        files = {workflow.path: _plain_file(workflow) for workflow in repo.workflows.values()} | repo.files
    else:
        raise Refusal(404, f"No commit found for the ref {ref}")
    path = path.strip("/")
    if path not in files:
        return _folder(request, repo, files, path)
    content = _within_limit(files[path])
    if ".raw" in request.headers.get("accept", ""):
        return Reply(200, {"content-type": "application/vnd.github.raw"}, content)
    fits = len(content) <= _LARGEST_IN_JSON
    encoded = {
        "encoding": "base64" if fits else "none",
        "content": encodebytes(content).decode() if fits else "",
    }
    return json_reply(_entry(request, repo, files, path) | encoded)


def get_blob(repo: Repo, sha: str) -> Reply:
    for files in (repo.files, *repo.branch_files.values()):
        for content in files.values():
            if _blob_sha(content) == sha:
                encoded = encodebytes(_within_limit(content)).decode()
                return json_reply(
                    {"sha": sha, "size": len(content), "encoding": "base64", "content": encoded}
                )
    raise not_found()


def _within_limit(content: bytes) -> bytes:
    if len(content) > _LARGEST:
        raise Refusal(403, "This API returns blobs up to 100 MB in size. The requested blob is too large.")
    return content


def _blob_sha(content: bytes) -> str:
    return sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def _folder(request: Request, repo: Repo, files: dict[str, bytes], path: str) -> Reply:
    start = f"{path}/" if path else ""
    children = {
        start + file.removeprefix(start).partition("/")[0] for file in files if file.startswith(start)
    }
    if not children:
        raise not_found()
    entries = [_entry(request, repo, files, child) for child in sorted(children)]
    as_object = ".object" in request.headers.get("accept", "")
    return json_reply(_entry(request, repo, files, path) | {"entries": entries} if as_object else entries)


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
        "sha": _blob_sha(content),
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
