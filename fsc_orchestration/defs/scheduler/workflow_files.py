"""Comparing each repo's rows with its workflow files, as `fsc check` does, whenever either has changed."""

from collections.abc import Mapping
from contextlib import suppress

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.github.remote_csv import GitHubFiles
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, Problem
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER, FolderFiles
from fsc_orchestration.schedules.workflow_file import Workflows
from fsc_orchestration.schedules.workflow_lint import check_file_names, check_workflows
from fsc_orchestration.times import utc_now


class WorkflowFileChecker:
    def __init__(self, ledger: Ledger, config: Config, github: GitHub) -> None:
        self._ledger, self._config, self._github = ledger, config, github
        self._compared: dict[str, object] = {}

    def run(self, csvs: Mapping[str, LoadedCsv]) -> None:
        with self._ledger.read() as db:
            stored = system_state.workflow_problems(db)
        found = {repo.name: [p for p in stored if p.repo == repo.name] for repo in self._config.repos}
        compared = {}
        for repo in self._config.repos:
            if (csv := csvs.get(repo.name)) and csv.complete:
                with suppress(GitHubError, Mistake, OSError):  # What was found last time stands.
                    version = csv, _files_version(repo)
                    if version != self._compared.get(repo.name) or (found[repo.name] and not repo.path):
                        wait_for_dispatches()
                        found[repo.name], compared[repo.name] = self._compare(repo, csv), version
        if (problems := tuple(problem for own in found.values() for problem in own)) != stored:
            with self._ledger.write() as db:
                system_state.save_workflow_problems(db, problems)
        self._compared |= compared

    def _compare(self, repo: Repo, csv: LoadedCsv) -> list[Problem]:
        if repo.path is None:  # Reading every file from GitHub would cost a request each.
            return check_file_names(repo, csv, Workflows(GitHubFiles(self._github, repo)).names)
        workflows = Workflows(FolderFiles(repo.path))
        found = check_workflows(repo, csv, workflows, utc_now())
        return [problem for problem in found if problem.severity == "error" or not workflows.names]


def _files_version(repo: Repo) -> object:
    files = (repo.path / WORKFLOWS_FOLDER).glob("*") if repo.path else ()
    return {file.name: file.stat().st_mtime_ns for file in files}
