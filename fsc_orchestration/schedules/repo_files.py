"""A repo's files, wherever they are kept."""

import os
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fsc_orchestration.schedules.model import Mistake

MAX_FILE_BYTES = 20_000_000
"""No reader takes more than this, so no more is ever held in memory."""

WORKFLOWS_FOLDER = ".github/workflows"
WORKFLOW_ENDINGS = (".yml", ".yaml")


class RepoFiles(Protocol):
    """Paths start at the repo's root and use forward slashes."""

    def read(self, path: str) -> bytes | None:
        """Return the file's content, or None if there is no such file."""

    def list(self, folder: str) -> list[str]:
        """Return the names of the files in a folder; none if the folder is absent."""


@dataclass(frozen=True)
class FolderFiles:
    """A checkout. What the system refuses to read is a Mistake."""

    root: Path

    def read(self, path: str) -> bytes | None:
        try:
            with (self.root / path).open("rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise _refused(path, error) from None

    def list(self, folder: str) -> list[str]:
        try:
            return sorted(entry.name for entry in (self.root / folder).iterdir() if entry.is_file())
        except FileNotFoundError, NotADirectoryError:
            return []
        except OSError as error:
            raise _refused(folder, error) from None


def _refused(path: str, error: OSError) -> Mistake:
    return Mistake(f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions.")


def from_here(file: Path) -> str:
    """Name a file for a message: from the working folder if it lies below that, or else in full."""
    return os.path.normpath(file.absolute()).removeprefix(f"{Path.cwd()}{os.sep}")


def ignored_by_git(root: Path, paths: Collection[str], *, even_if_tracked: bool = False) -> set[str]:
    """Return the paths that `git add -A` would pass over. Outside a repository there are none."""
    options = ["-z", "--stdin", "--no-index" if even_if_tracked else "--index"]
    return set(git(root, "check-ignore", *options, feed="\0".join(paths)).split("\0")) - {""}


def git(root: Path, *arguments: str, feed: str = "") -> str:
    """Return what git prints, which is nothing if it fails or is not installed."""
    try:
        done = subprocess.run(["git", "-C", root, *arguments], input=os.fsencode(feed), capture_output=True)
    except FileNotFoundError:
        return ""
    return os.fsdecode(done.stdout)


def workflow_files(files: RepoFiles) -> list[str]:
    return [name for name in files.list(WORKFLOWS_FOLDER) if name.endswith(WORKFLOW_ENDINGS)]


def as_text(content: bytes, max_bytes: int) -> str:
    """Decode a file, keeping its byte-order mark so that an edit can keep it too."""
    if len(content) > max_bytes:
        raise Mistake(f"The file is larger than {max_bytes:,} bytes.", "Check that it is the right file.")
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        raise _not_utf8(content, error.start) from None
    if "\0" in text:
        raise _not_utf8(content, content.index(0))
    return text


def _not_utf8(content: bytes, offset: int) -> Mistake:
    line = content.count(b"\n", 0, offset) + 1
    return Mistake("The file is not UTF-8 text.", 'Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").', line)
