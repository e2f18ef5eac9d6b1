"""Downloading the manifests that repos publish on GitHub. The last good copy of each is kept."""

import base64
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, NamedTuple
from urllib.parse import quote

import msgspec
from filelock import FileLock
from msgspec import Struct

from fsc_orchestration.config import Config, PublishedManifest, Repo
from fsc_orchestration.dbt.manifest.cache import (
    DownloadFailure,
    download_problem,
    read_failure,
    save_manifest,
    write_whole,
)
from fsc_orchestration.dbt.manifest.layout import ManifestFile, find_manifests
from fsc_orchestration.dbt.manifest.parser import Index, ManifestError
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, NotSentError
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.github.refusals import advice
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import utc_now

MAX_DOWNLOAD_BYTES = 50_000_000
MAX_ARTIFACT_BYTES = 200_000_000
CHECK_EVERY = timedelta(minutes=5)
RETRY_AFTER = timedelta(minutes=1)
# GitHub's outages have an incident of their own, so until then they raise none for each manifest.
ERROR_AFTER = timedelta(hours=6)

_ARTIFACT_SECONDS = 300
_ARTIFACTS_A_PAGE, _MOST_PAGES, _MOST_RUNS = 100, 5, 30


class _Version(NamedTuple):
    id: str
    download: Callable[[], bytes]


class _LastCheck(Struct, frozen=True):
    at: datetime | None = None
    version: str | None = None
    """The version last downloaded, which is not downloaded again."""
    fault: str | None = None
    """What is wrong with that version."""


def published_manifests(config: Config, repo: Repo) -> list[ManifestFile]:
    return [manifest for manifest in find_manifests(config, repo) if manifest.published]


def download_now(
    config: Config,
    connect: Callable[[], GitHub],
    manifest: ManifestFile,
    force: bool,
    report: Callable[[str], object],
) -> None:
    """For `fsc prepare`. Raises UserError."""
    report("asking GitHub for the manifest")
    try:
        index = _download(config, connect, manifest, utc_now(), force)
    except OSError as error:
        raise UserError(f"The manifest of {manifest.label} could not be saved: {error}.") from None
    if problem := download_problem(manifest):
        raise UserError(f"{problem.what} {problem.fix}")
    report(f"ready, with {count_of(len(index.nodes), 'asset')}" if index else "unchanged")


class Downloader:
    """Works in a thread of its own, because 20 MB may take longer than a sensor's tick may."""

    def __init__(self, config: Config, connect: Callable[[], GitHub]) -> None:
        self._config, self._connect = config, connect
        self._thread: Thread | None = None
        self.manifests = [each for repo in config.repos for each in published_manifests(config, repo)]

    def download_due(self, now: datetime, wait_seconds: float) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = Thread(target=self._download_due, args=(now,), name="manifests", daemon=True)
            self._thread.start()
            self._thread.join(wait_seconds)

    def _download_due(self, now: datetime) -> None:
        for manifest in self.manifests:
            if _is_due(manifest, now):
                _download(self._config, self._connect, manifest, now)


def _is_due(manifest: ManifestFile, now: datetime) -> bool:
    checked_at, failure = _read_last_check(manifest).at, read_failure(manifest)
    # Retries are quick only at first, or a fleet that cannot reach the artifacts' host would spend
    # half of the rate limit.
    has_just_failed = failure and not failure.is_error and now - failure.since < CHECK_EVERY
    interval = RETRY_AFTER if has_just_failed else CHECK_EVERY
    return checked_at is None or abs(now - checked_at) >= interval


def _download(
    config: Config, connect: Callable[[], GitHub], manifest: ManifestFile, now: datetime, force: bool = False
) -> Index | None:
    """Return the index of the new version, if there is one. A failure is recorded, for `read_failure`."""
    config.make_home()
    manifest.path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(manifest.path.with_name("download.lock")):
        last = _read_last_check(manifest)
        known = last.version if not force and (last.fault or manifest.path.exists()) else None
        version, fault, index = last.version, last.fault, None
        try:
            latest = _find_latest(connect(), manifest, known)
            if latest.id != known:
                try:
                    index = save_manifest(config, manifest, latest.download())
                    version, fault = latest.id, None
                except ManifestError as error:
                    version, fault = latest.id, str(error)
            if fault:
                raise ManifestError(fault)
            manifest.failure_path.unlink(missing_ok=True)
        except (ManifestError, UserError, OSError) as error:
            _save_failure(manifest, error, now)
        write_whole(manifest.check_path, msgspec.json.encode(_LastCheck(now, version, fault)))
        return index


def _read_last_check(manifest: ManifestFile) -> _LastCheck:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(manifest.check_path.read_bytes(), type=_LastCheck)
    return _LastCheck()


def _save_failure(manifest: ManifestFile, error: Exception, now: datetime) -> None:
    previous = read_failure(manifest)
    since = previous.since if previous else now
    if isinstance(error, ManifestError):
        fix = "Publish a good one there, or correct `manifest` in fsc.toml."
        failure = DownloadFailure(str(error), fix, since, is_error=True)
    else:
        what = f"could not be downloaded. {str(error).rstrip('.')}"
        fix = advice(str(error), "The scheduler keeps trying.")
        # An outage does not mend a manifest that was bad, so it must not close that incident.
        is_error = now - since >= ERROR_AFTER or bool(previous and previous.is_error)
        failure = DownloadFailure(what, fix, since, is_error)
    if failure != previous:
        write_whole(manifest.failure_path, msgspec.json.encode(failure))


def _find_latest(github: GitHub, manifest: ManifestFile, known: str | None) -> _Version:
    """Ask conditionally, which costs none of the hourly budget while nothing has changed."""
    repo, source, session = manifest.repo, manifest.published, github.session
    assert source
    if not session.status(repo.name).can_spare(RESERVE, session.clock()):
        raise NotSentError("What is left of GitHub's rate limit is kept for dispatches.")
    try:
        branch = source.branch or repo.ref or github.default_branch(repo.name, refresh=True)
        if source.artifact:
            return _latest_artifact(github, repo, source, branch, known)
        return _file_on_branch(github, repo, source.file or "", branch)
    except GitHubError as error:
        if error.is_gone:
            raise ManifestError(f"was not found. {str(error).rstrip('.')}") from None
        raise


def _check_size(size: int, limit: int, verb: str = "is") -> None:
    if size > limit:
        raise ManifestError(f"{verb} larger than the {limit // 1_000_000} MB that can be downloaded")


# A file on a branch.


class _Entry(Struct):
    type: str
    sha: str
    size: int


class _Blob(Struct):
    content: str


def _file_on_branch(github: GitHub, repo: Repo, file: str, branch: str) -> _Version:
    path = f"/repos/{repo.name}/contents/{quote(file)}?ref={quote(branch, safe='')}"
    # For a file over 1 MB, only this form gives the size and the hash.
    entry = github.session.get(repo.name, path, _Entry, accept="application/vnd.github.object+json")
    if entry.type != "file":
        raise ManifestError("is a folder or a link, and not a file")
    _check_size(entry.size, MAX_DOWNLOAD_BYTES)

    def read_blob() -> bytes:
        # By its hash, so that a push meanwhile cannot swap in a file whose size we have not seen.
        reply = github.session.request("GET", repo.name, f"/repos/{repo.name}/git/blobs/{quote(entry.sha)}")
        with suppress(msgspec.DecodeError, ValueError):
            content = base64.b64decode(msgspec.json.decode(reply.text, type=_Blob).content)
            if len(content) == entry.size:
                return content
        raise GitHubError("GitHub's answer was cut short." if reply.status == 200 else reply.message)

    return _Version(entry.sha, read_blob)


# A workflow's artifact.


class _ArtifactRun(Struct):
    id: int = 0
    head_branch: str | None = None
    repository_id: int | None = None
    head_repository_id: int | None = None


class _Artifact(Struct):
    id: int
    size_in_bytes: int
    expired: bool
    created_at: str | None = None
    workflow_run: _ArtifactRun | None = None


class _Artifacts(Struct):
    artifacts: list[_Artifact]


def _latest_artifact(
    github: GitHub, repo: Repo, source: PublishedManifest, branch: str, known: str | None
) -> _Version:
    artifact = _find_artifact(github, repo, source, branch)
    if artifact is None:
        raise ManifestError(f"was not found. No recent run on {branch} has uploaded that artifact")
    if artifact.expired and str(artifact.id) != known:
        raise ManifestError("has expired")
    _check_size(artifact.size_in_bytes, MAX_ARTIFACT_BYTES, "is in an artifact")

    def read_zip() -> bytes:
        deadline = time.monotonic() + _ARTIFACT_SECONDS
        with TemporaryFile() as archive:
            for chunk in github.artifact(repo.name, artifact.id):
                archive.write(chunk)
                _check_size(archive.tell(), MAX_ARTIFACT_BYTES, "is in an artifact")
                if time.monotonic() > deadline:
                    raise GitHubError(f"The artifact did not arrive in {_ARTIFACT_SECONDS} seconds.")
            return _unzip(archive, source.file)

    return _Version(str(artifact.id), read_zip)


def _find_artifact(github: GitHub, repo: Repo, source: PublishedManifest, branch: str) -> _Artifact | None:
    name, runs_read = quote(source.artifact or "", safe=""), 0
    for page in range(1, _MOST_PAGES + 1):
        path = f"/repos/{repo.name}/actions/artifacts?name={name}&per_page={_ARTIFACTS_A_PAGE}&page={page}"
        artifacts = github.session.get(repo.name, path, _Artifacts).artifacts
        # GitHub promises no order.
        for artifact in sorted(artifacts, key=lambda each: (each.created_at or "", each.id), reverse=True):
            run = artifact.workflow_run
            # A pull request uploads under the same name, and a fork's branch may be called main too.
            if not run or run.head_branch != branch or run.head_repository_id != run.repository_id:
                continue
            if source.workflow is None or github.run(repo.name, run.id).workflow == source.workflow:
                return artifact
            if (runs_read := runs_read + 1) == _MOST_RUNS:
                return None
        if len(artifacts) < _ARTIFACTS_A_PAGE:
            break
    return None


def _unzip(archive: IO[bytes], file: str | None) -> bytes:
    """Read the manifest into memory. Nothing is extracted, so no name in the zip reaches the disk."""
    try:
        with zipfile.ZipFile(archive) as files:
            manifests = [name for name in files.namelist() if PurePosixPath(name).name == "manifest.json"]
            found = [name for name in files.namelist() if name == file] if file else manifests
            if len(found) != 1:
                held = listed(manifests or files.namelist()) or "nothing"
                trouble = "must be named with `file`" if found else "was not found"
                raise ManifestError(f"{trouble}. The artifact holds {held}")
            _check_size(files.getinfo(found[0]).file_size, MAX_DOWNLOAD_BYTES)
            with files.open(found[0]) as member:
                return member.read(MAX_DOWNLOAD_BYTES)
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise ManifestError("is in an artifact that cannot be read as a zip") from None
