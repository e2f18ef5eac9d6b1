"""Reading the schedules and workflow files of a repo that has no folder here."""

import base64
import builtins
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.github.refusals import advice
from fsc_orchestration.ledger.system_state import UNREACHABLE
from fsc_orchestration.schedules.loader import read_repo
from fsc_orchestration.schedules.model import LoadedCsv, Problem

T = TypeVar("T")

# A 404 has no ETag, so asking again each time would spend the hourly budget.
_ABSENT_FOR = timedelta(minutes=15)

_WAIT_SECONDS = 5


class _File(Struct):
    content: str = ""
    encoding: str = "base64"


class _Listed(Struct):
    name: str
    type: str = "file"


class _Cache(Struct):
    """Kept on disk, since each reload is a new process, and every file fetched again costs a request."""

    files: dict[str, tuple[str, _File]] = {}
    folders: dict[str, tuple[str, list[_Listed]]] = {}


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


class RemoteReader:
    def __init__(self, config: Config, github: GitHub) -> None:
        self._session = github.session
        self._repos = [(repo, GitHubFiles(github, repo)) for repo in config.repos if not repo.path]
        self._pool = ThreadPoolExecutor(max(1, config.github.max_in_flight // 5), "read")
        self._reading: dict[str, Future[LoadedCsv]] = {}
        self._cache, self._cache_file = _Cache(), config.home / "github-files.json"
        with suppress(OSError, msgspec.DecodeError):
            self._cache = msgspec.json.decode(self._cache_file.read_bytes(), type=_Cache)
        self._session.add_to_cache(_File, self._cache.files)
        self._session.add_to_cache(list[_Listed], self._cache.folders)

    def read(self) -> dict[str, LoadedCsv]:
        """Give the readings that are ready. A slow repo's comes with a later call."""
        now = self._session.clock()
        for repo, files in self._repos:
            if repo.name not in self._reading and self._session.status(repo.name).can_spare(RESERVE, now):
                self._reading[repo.name] = self._pool.submit(_read, repo, files)
        wait(self._reading.values(), _WAIT_SECONDS)
        ready = [name for name, future in self._reading.items() if future.done()]
        cache = _Cache(self._session.cached(_File), self._session.cached(list[_Listed]))
        if cache != self._cache:
            with suppress(OSError):
                self._cache_file.write_bytes(msgspec.json.encode(cache))
                self._cache = cache
        return {name: self._reading.pop(name).result() for name in ready}


def _read(repo: Repo, files: GitHubFiles) -> LoadedCsv:
    try:
        reading = read_repo(repo, files)
    except GitHubError as error:
        what = f"The schedules of {repo.name} could not be read. {error}"
        fix = f"{advice(str(error), '')} The last good version keeps running.".strip()
        problem = Problem(file=UNREACHABLE, line=0, what=what, fix=fix, repo=repo.name)
        return LoadedCsv(problems=(problem,), complete=False)
    if not reading.complete:
        files.look_again()
    return reading
