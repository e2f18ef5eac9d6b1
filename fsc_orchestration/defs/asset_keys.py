"""The asset keys, check keys, step names and group names of workflows and CSVs."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from dagster import AssetCheckKey, AssetKey

from fsc_orchestration.schedules.model import Key

ANY_JOB, ANY_STEP = "run_any_workflow", "workflow"
"""The job, and its one step, that stand for every workflow that has no row."""


def asset_key(key: Key) -> AssetKey:
    return AssetKey(["github", *key.repo.split("/"), key.workflow])


def csv_key(repo: str) -> AssetKey:
    return AssetKey(["schedules", *repo.split("/"), "github_actions__workflows"])


def health_check(key: Key) -> AssetCheckKey:
    return AssetCheckKey(asset_key(key), "healthy")


def csv_check(repo: str) -> AssetCheckKey:
    return AssetCheckKey(csv_key(repo), "rows_are_valid")


def step_name(key: Key) -> str:
    """Return a unique op name. It has no double underscore, so it is never also a job's name."""
    return _identifier(f"{key.workflow} {_digest(str(key))}")


def group_name(repo: str) -> str:
    return _identifier(repo)


def repo_switch_names(repos: Iterable[str]) -> dict[str, str]:
    """Never a workflow's name, since those hold a double underscore."""
    names = {repo: _identifier(f"repo {repo}") for repo in repos}
    uses = Counter(names.values())
    return {
        repo: name if uses[name] == 1 else _identifier(f"{name} {_digest(repo)}")
        for repo, name in names.items()
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _identifier(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text, flags=re.ASCII)
