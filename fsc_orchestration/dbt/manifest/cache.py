"""Each repo's index, kept on disk so that a manifest is parsed once, and whether the manifest is stale."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.parser import Index, ManifestError, index_manifest
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.model import Problem

FORMAT = 1
MAX_MANIFEST_BYTES = 500_000_000

Stamp = tuple[int, ...]


class _CachedIndex(Struct, frozen=True):
    stamp: Stamp
    digest: str
    index: Index


class Indexes(Struct, frozen=True):
    by_repo: dict[str, Index]
    problems: tuple[Problem, ...]


def manifest_stamp(config: Config, repo: Repo) -> Stamp:
    """Return the file's size, times and inode, which change with its content. Empty: there is no file."""
    # Repos without a folder would all share the default path.
    if repo.path or _names_a_manifest(repo):
        with suppress(OSError):
            stat = config.manifest_path(repo).stat()
            return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    return ()


def load_indexes(config: Config) -> Indexes:
    """Load every repo's index. A bad manifest becomes a problem, and the other repos still load."""
    by_repo, problems = {}, []
    for repo in config.repos:
        try:
            if index := load_index(config, repo):
                by_repo[repo.name] = index
            elif _names_a_manifest(repo) or is_dbt_project(repo):
                problems.append(manifest_problem(repo, "is missing", grave=False))
        except ManifestError as error:
            problems.append(manifest_problem(repo, f"{error}. Its assets are left out", grave=True))
    return Indexes(by_repo, tuple(problems))


def load_index(config: Config, repo: Repo) -> Index | None:
    """None: there is no manifest. Raises ManifestError."""
    if not (stamp := manifest_stamp(config, repo)):
        return None
    cached = None
    with suppress(OSError, UserError, msgspec.DecodeError):
        cached = msgspec.msgpack.decode(_index_file(config, repo).read_bytes(), type=_CachedIndex)
    if cached and cached.stamp == stamp:
        return cached.index
    if stamp[0] > MAX_MANIFEST_BYTES:
        raise ManifestError(f"is larger than {MAX_MANIFEST_BYTES:,} bytes")
    try:
        content = config.manifest_path(repo).read_bytes()
    except OSError as error:
        raise ManifestError(f"cannot be read ({error.strerror})") from None
    digest = hashlib.sha256(content).hexdigest()
    index = cached.index if cached and cached.digest == digest else index_manifest(content)
    with suppress(OSError, UserError):  # Without it, the next load is only slower.
        write_whole(_index_file(config, repo), msgspec.msgpack.encode(_CachedIndex(stamp, digest, index)))
    return index


def is_dbt_project(repo: Repo) -> bool:
    return repo.path is not None and (repo.path / "dbt_project.yml").is_file()


def manifest_problem(repo: Repo, what: str, *, grave: bool) -> Problem:
    return Problem(
        file=repo.manifest,
        line=1,
        what=f"The manifest of {repo.name} {what}.",
        fix=f"Run `fsc prepare {repo.name}`." if repo.path else "Copy a fresh one from `dbt parse`.",
        severity="error" if grave else "warning",
        repo=repo.name,
    )


def _names_a_manifest(repo: Repo) -> bool:
    return repo.manifest != Repo(name=repo.name).manifest


def _index_file(config: Config, repo: Repo) -> Path:
    return repo_folder(config, repo) / f"index-{FORMAT}.msgpack"


def stale_manifests(config: Config, checksums: Mapping[str, Mapping[str, str]]) -> list[Problem]:
    """`checksums` is each repo's `Index.checksums`."""
    problems = []
    for repo in config.repos:
        if repo.path and repo.name in checksums:
            with suppress(OSError):  # A checkout is under way. The next look will tell.
                written_at = config.manifest_path(repo).stat().st_mtime_ns
                if change := next(_changes(repo.path, checksums[repo.name], written_at), None):
                    problems.append(manifest_problem(repo, f"is stale: {change}", grave=False))
    return problems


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


def repo_folder(config: Config, repo: Repo) -> Path:
    folder = config.make_home() / "dbt" / repo.name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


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
