"""A repo's files, read from GitHub by conditional requests."""

import base64
import builtins
from datetime import datetime, timedelta
from typing import TypeVar
from urllib.parse import quote

from msgspec import Struct

from fsc_orchestration.config import Repo
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError

T = TypeVar("T")

# A 404 has no ETag, so asking again each time would spend the hourly budget.
_ABSENT_FOR = timedelta(minutes=15)


class _File(Struct):
    content: str = ""
    encoding: str = "base64"


class _Listed(Struct):
    name: str
    type: str = "file"


class GitHubFiles:
    def __init__(self, github: GitHub, repo: Repo) -> None:
        self._session, self._repo = github.session, repo
        self._absent: dict[str, datetime] = {}

    def read(self, path: str) -> bytes | None:
        file = self._get(path, _File)
        if file and file.encoding != "base64":  # GitHub leaves out the content of a file over 1 MB.
            raise GitHubError(f"{path} is larger than the 1 MB that can be read from GitHub.")
        return None if file is None else base64.b64decode(file.content)

    def list(self, folder: str) -> builtins.list[str]:
        listing = self._get(folder, builtins.list[_Listed]) or []
        return sorted(entry.name for entry in listing if entry.type != "dir")

    def look_again(self) -> None:
        """Forget which files were absent."""
        self._absent.clear()

    def _get(self, path: str, shape: type[T]) -> T | None:
        now = self._session.clock()
        if path in self._absent and now < self._absent[path]:
            return None
        ref = f"?ref={quote(self._repo.ref, safe='')}" if self._repo.ref else ""
        try:
            return self._session.get(
                self._repo.name, f"/repos/{self._repo.name}/contents/{quote(path)}{ref}", shape
            )
        except GitHubError as error:
            if error.status != 404:
                raise
            self._absent[path] = now + _ABSENT_FOR
            return None
