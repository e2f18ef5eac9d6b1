"""Each repo's index, kept on disk so that a manifest is parsed once, and whether the manifest is stale."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from fsc_orchestration.config import Config, PublishedManifest, Repo
from fsc_orchestration.dbt.manifest.layout import (
    PROJECT_FILE,
    ManifestFile,
    find_manifests,
    is_project,
    short_hash,
    state_folder,
)
from fsc_orchestration.dbt.manifest.parser import Index, ManifestError, index_manifest, merge_indexes
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.model import Problem

FORMAT = 3
MAX_MANIFEST_BYTES = 500_000_000
_UNCHECKED_SECONDS = 3600

Stamp = tuple[int, ...]
Checksums = Mapping[str, Mapping[str, str]]


class Indexes(Struct, frozen=True):
    by_repo: dict[str, Index]
    """The projects of one repo share an index."""
    problems: tuple[Problem, ...]


class DownloadFailure(Struct, frozen=True):
    what: str
    """The end of a sentence about the manifest."""
    fix: str
    since: datetime
    is_error: bool


class _CachedIndex(Struct, frozen=True):
    stamp: Stamp
    digest: str
    index: Index


def load_indexes(config: Config) -> Indexes:
    """Load every repo's index. A bad manifest becomes a problem, and the others still load."""
    by_repo, problems = {}, []
    for repo in config.repos:
        indexes = []
        for manifest in find_manifests(config, repo):
            try:
                if index := load_manifest(config, manifest):
                    indexes.append(index)
                if _failure_is_shown(manifest) and (problem := download_problem(manifest)):
                    problems.append(problem)
                elif not index:
                    problems.append(_missing(manifest))
            except ManifestError as error:
                problems.append(_problem(manifest, f"{error}. Its assets are left out", is_error=True))
        if indexes:
            by_repo[repo.name] = merge_indexes(indexes)
    return Indexes(by_repo, tuple(problems))


def load_index(config: Config, repo: Repo) -> Index | None:
    """None: the repo has no manifest. Raises ManifestError if any of its manifests is bad."""
    indexes = [index for each in find_manifests(config, repo) if (index := load_manifest(config, each))]
    return merge_indexes(indexes) if indexes else None


def load_manifest(config: Config, manifest: ManifestFile) -> Index | None:
    """None: there is no such file. Raises ManifestError."""
    if not (stamp := _stamp(manifest.path)):
        return None
    cached = None
    with suppress(OSError, msgspec.DecodeError):
        cached = msgspec.msgpack.decode(_index_file(config, manifest).read_bytes(), type=_CachedIndex)
    if cached and cached.stamp == stamp:
        return cached.index
    if stamp[0] > MAX_MANIFEST_BYTES:
        raise ManifestError(f"is larger than {MAX_MANIFEST_BYTES:,} bytes")
    try:
        content = manifest.path.read_bytes()
    except OSError as error:
        raise ManifestError(f"cannot be read ({error.strerror})") from None
    digest = hashlib.sha256(content).hexdigest()
    index = cached.index if cached and cached.digest == digest else index_manifest(content, manifest.project)
    _cache(config, manifest, _CachedIndex(stamp, digest, index))
    return index


def save_manifest(config: Config, manifest: ManifestFile, content: bytes) -> Index:
    """Replace a manifest, unless the new one raises ManifestError. Its index is cached for the next load."""
    index = index_manifest(content, manifest.project)
    write_whole(manifest.path, content)
    # With no stamp, the next load compares the digest: another process may have replaced the file again.
    _cache(config, manifest, _CachedIndex((), hashlib.sha256(content).hexdigest(), index))
    return load_manifest(config, manifest) or index


def manifest_stamp(config: Config, repo: Repo) -> Stamp:
    """Return numbers that are cheap to get, and that change whenever a load would give something else."""
    stamp: list[int] = []
    for manifest in find_manifests(config, repo):
        stamp += _stamp(manifest.path) or [0]
        if _failure_is_shown(manifest):
            stamp += _stamp(manifest.failure_path)
    return tuple(stamp)


def _stamp(file: Path) -> Stamp:
    with suppress(OSError):
        stat = file.stat()
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    return ()


def _index_file(config: Config, manifest: ManifestFile) -> Path:
    name = f"index-{FORMAT}-{short_hash(manifest.project, manifest.name, manifest.published)}.msgpack"
    return state_folder(config, manifest.repo) / name


def _cache(config: Config, manifest: ManifestFile, cached: _CachedIndex) -> None:
    with suppress(OSError, UserError):  # Without it, the next load is only slower.
        config.make_home()
        write_whole(_index_file(config, manifest), msgspec.msgpack.encode(cached))


def _missing(manifest: ManifestFile) -> Problem:
    repo = manifest.repo
    if manifest.published:
        fix = f"The scheduler downloads it, and so does `fsc prepare {repo.name}`."
        return _problem(manifest, "has not been downloaded yet", fix)
    if repo.path and repo.dbt_projects and not is_project(repo.path / manifest.project):
        fix = "Correct `dbt_projects` in fsc.toml."
        return _problem(manifest, f"is missing, and so is its {PROJECT_FILE}", fix, is_error=True)
    return _problem(manifest, "is missing")


def _problem(manifest: ManifestFile, what: str, fix: str = "", *, is_error: bool = False) -> Problem:
    repo, source = manifest.repo, manifest.published
    if not fix:
        fix = (
            f"Run `fsc prepare {repo.name}`." if repo.path or source else "Copy a fresh one from `dbt parse`."
        )
    return Problem(
        file=manifest.name,
        line=1,
        what=f"The manifest of {manifest.label}{_where(source)} {what}.",
        fix=fix,
        severity="error" if is_error else "warning",
        repo=repo.name,
    )


def _where(source: PublishedManifest | None) -> str:
    if source and source.artifact:
        return f' in the artifact "{source.artifact}"{f" of {source.workflow}" if source.workflow else ""}'
    return f' on the branch "{source.branch}"' if source and source.branch else ""


def read_failure(manifest: ManifestFile) -> DownloadFailure | None:
    if manifest.published:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(manifest.failure_path.read_bytes(), type=DownloadFailure)
    return None


def _failure_is_shown(manifest: ManifestFile) -> bool:
    """Showing it in the graph takes a reload, which a passing failure beside a good copy is not worth."""
    failure = read_failure(manifest)
    return failure is not None and (failure.is_error or not manifest.path.exists())


def download_problem(manifest: ManifestFile) -> Problem | None:
    if (failure := read_failure(manifest)) is None:
        return None
    kept = " The graph shows the last good one." if manifest.path.exists() else ""
    return _problem(manifest, failure.what, failure.fix + kept, is_error=failure.is_error)


def stale_manifests(config: Config, checksums: Mapping[str, Checksums]) -> Iterator[Problem]:
    """Find the manifests that are behind their model files or behind GitHub. `checksums` is by repo."""
    for repo in config.repos:
        for manifest in find_manifests(config, repo) if repo.name in checksums else ():
            with suppress(OSError):  # A checkout is under way, or the load has reported the file as missing.
                if manifest.published:
                    yield from _behind_github(manifest)
                elif repo.path and (files := checksums[repo.name].get(manifest.project)):
                    written_at = manifest.path.stat().st_mtime_ns
                    if change := next(_changes(repo.path / manifest.project, files, written_at), None):
                        yield _problem(manifest, f"is stale: {change}")


def _behind_github(manifest: ManifestFile) -> Iterator[Problem]:
    if not _failure_is_shown(manifest) and (problem := download_problem(manifest)):
        yield problem
    elif time.time() - manifest.check_path.stat().st_mtime > _UNCHECKED_SECONDS:
        fix = "Check that the scheduler is running, and that its sensor fsc_dbt_downloads is on."
        yield _problem(manifest, "has not been looked for in over an hour", fix)


def _changes(project: Path, checksums: Mapping[str, str], written_at: int) -> Iterator[str]:
    folders = {file.partition("/")[0] for file, checksum in checksums.items() if checksum}
    present = set()
    for file, changed_at in (found for folder in sorted(folders) for found in _model_files(project, folder)):
        present.add(file)
        # A checkout touches every file, so a newer time alone proves nothing.
        if changed_at <= written_at:
            continue
        if file not in checksums:
            yield f"{file} is new"
        elif checksums[file] and checksums[file] not in _possible_checksums(project / file):
            yield f"{file} has changed"
    yield from (f"{file} is gone" for file, checksum in checksums.items() if checksum and file not in present)


def _model_files(project: Path, folder: str) -> Iterator[tuple[str, int]]:
    if not (project / folder).is_dir():
        return
    with os.scandir(project / folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _model_files(project, f"{folder}/{entry.name}")
        elif entry.name.endswith((".sql", ".py")) and not entry.name.startswith((".", "#", "~")):
            yield f"{folder}/{entry.name}", entry.stat().st_mtime_ns


def _possible_checksums(file: Path) -> set[str]:
    content = file.read_bytes()
    # Some versions of dbt strip the file before they hash it.
    return {hashlib.sha256(text).hexdigest() for text in (content, content.strip())}


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file atomically: a reader sees the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
