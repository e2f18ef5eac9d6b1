"""Whether a manifest still describes the model files beside it."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.index import manifest_problem
from fsc_orchestration.schedules.model import Problem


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
