"""Reading the schedules of repos that have no folder here."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.files import GitHubFiles
from fsc_orchestration.github.refusals import advice
from fsc_orchestration.github.replies import GitHubError
from fsc_orchestration.github.standing import RESERVE
from fsc_orchestration.ledger.facts import UNREACHABLE
from fsc_orchestration.schedules.loader import read_repo
from fsc_orchestration.schedules.model import LoadedCsv, Problem

_WAIT_SECONDS = 5


class RemoteReader:
    def __init__(self, config: Config, github: GitHub) -> None:
        self._session = github.session
        self._repos = [(repo, GitHubFiles(github, repo)) for repo in config.repos if not repo.path]
        self._pool = ThreadPoolExecutor(max(1, config.github.max_in_flight // 5), "read")
        self._reading: dict[str, Future[LoadedCsv]] = {}

    def read(self) -> dict[str, LoadedCsv]:
        """Give the readings that are ready. A slow repo's comes with a later call."""
        now = self._session.clock()
        for repo, files in self._repos:
            if repo.name not in self._reading and self._session.status(repo.name).can_spare(RESERVE, now):
                self._reading[repo.name] = self._pool.submit(_read, repo, files)
        wait(self._reading.values(), _WAIT_SECONDS)
        ready = [name for name, future in self._reading.items() if future.done()]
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
