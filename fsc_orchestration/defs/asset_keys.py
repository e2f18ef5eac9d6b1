"""The asset keys, check keys, step names and group names of workflows and CSVs."""

import hashlib
import re

from dagster import AssetCheckKey, AssetKey

from fsc_orchestration.schedules.model import Key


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
    return _identifier(f"{key.workflow} {hashlib.sha256(str(key).encode()).hexdigest()[:8]}")


def group_name(repo: str) -> str:
    return _identifier(repo)


def _identifier(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text, flags=re.ASCII)
