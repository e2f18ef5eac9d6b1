"""The tables of fsc.toml, as types."""

import re
from datetime import timedelta
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from fsc_orchestration.links import UiSettings
from fsc_orchestration.repo_env import VARIABLE_NAME, check_env, referenced_variables

_TOKEN_PREFIX = re.compile(r"gh[pousr]_|github_pat_|[0-9a-f]{40}$")


class Overlap(StrEnum):
    """What a slot does while an earlier run of its workflow is still going."""

    ALLOW = "allow"
    SKIP = "skip"
    WAIT = "wait"
    REPLACE = "replace"


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Policy(_Table, frozen=True):
    """The rules that a CSV column, a [[repo]] or [defaults] may set, nearest first."""

    max_late: timedelta = timedelta(hours=12)
    overlap: Overlap = Overlap.ALLOW
    retries: Annotated[int, Meta(ge=0, le=49)] = 0  # GitHub allows a run 50 attempts.
    timeout: timedelta | None = None  # None: learnt from the workflow's history.
    alert_after: Annotated[int, Meta(ge=1, le=100)] = 1
    owner: str | None = None


class PublishedManifest(_Table, frozen=True):
    """A manifest on GitHub: a `file` on a branch, or one in the latest `artifact` of a branch's runs."""

    file: str | None = None
    branch: str | None = None
    artifact: str | None = None
    workflow: str | None = None
    """Only this workflow's artifacts count. It is the file's name without its ending."""
    project: str | None = None

    def __post_init__(self) -> None:
        if not self.artifact and (not self.file or self.workflow):
            raise ValueError(
                'write manifest = { branch = "docs", file = "docs/manifest.json" } for a file on GitHub,'
                ' or manifest = { artifact = "NAME" } for an upload'
            )
        for key in ("file", "project"):
            if (path := getattr(self, key)) is not None:
                force_setattr(self, key, _within_repo(key, path))
        if self.workflow:
            force_setattr(self, "workflow", re.sub(r"^.*/|\.ya?ml$", "", self.workflow))


class RepoSettings(_Table, frozen=True, kw_only=True):
    """What a [[repo]] may set for itself, and [defaults] for all of them."""

    ref: str | None = None
    """The branch or tag to read and dispatch. None: the repo's default branch."""
    schedules: str | None = None
    """The CSV, from the repo's root. None: the one under data/, seeds/ or .github/."""
    dbt_projects: tuple[str, ...] | None = None
    """Folders, from the repo's root, which is "". None: they are searched for."""
    manifests: tuple[str | PublishedManifest, ...] = msgspec.field(default=(), name="manifest")
    """A path starts at `path`, or at fsc.toml's folder for a repo without one."""
    dbt_executable: str | None = None
    dbt_requirements: str | None = None
    """The file from which `fsc prepare` installs the repo's own dbt."""
    dbt_python: str | None = None
    dbt_target: str | None = None
    profiles_dir: Path | None = None
    env: dict[str, str] = {}
    """Variables for the repo's dbt, as written: "${NAME}" stands for that variable of ours."""
    mute_failures: bool = False
    alert_on_warnings: bool = False
    policy: Policy = Policy()

    def __post_init__(self) -> None:
        if self.dbt_executable and self.dbt_requirements:
            raise ValueError("dbt_executable and dbt_requirements both say which dbt to run. Keep one")
        if self.dbt_projects:
            folders = (_within_repo("dbt_projects", folder) for folder in self.dbt_projects)
            force_setattr(self, "dbt_projects", tuple(dict.fromkeys(folders)))
        check_env(self.env)


class Repo(RepoSettings, frozen=True, kw_only=True):
    name: str
    path: Path | None = None

    @property
    def short_name(self) -> str:
        return self.name.partition("/")[2]


class GitHubSettings(_Table, frozen=True):
    api_version: str = "2022-11-28"
    ca_bundle: Path | None = None
    max_in_flight: Annotated[int, Meta(ge=1, le=100)] = 20
    dispatches_per_minute: Annotated[int, Meta(ge=0)] = 80  # 0 turns pacing off.
    tokens: dict[str, str] = {}
    """An owner or a repo, in lower case, and the name of the variable that holds its own token."""

    def __post_init__(self) -> None:
        for name, variable in self.tokens.items():
            if not VARIABLE_NAME.fullmatch(variable) or _TOKEN_PREFIX.match(variable):
                raise ValueError(
                    f'the token of "{name}" must be the name of a variable, such as "ACME_TOKEN",'
                    " and that variable holds the token"
                )
        force_setattr(self, "tokens", {name.lower(): variable for name, variable in self.tokens.items()})

    def token_variable(self, repo: str) -> str | None:
        """Name the variable with the repo's own token, or else its owner's. None: it has neither."""
        return self.tokens.get(repo.lower()) or self.tokens.get(repo.lower().partition("/")[0])


class AlertSettings(_Table, frozen=True):
    remind_every: timedelta = timedelta(hours=6)
    routes: dict[str, str] = {}
    """An owner or a repo, and the name of the variable that holds its Apprise URLs."""

    def __post_init__(self) -> None:
        for name, variable in self.routes.items():
            if not VARIABLE_NAME.fullmatch(variable):
                # The value is not quoted: it is probably a URL, with its password.
                raise ValueError(
                    f'the route "{name}" must be the name of a variable, such as "TEAM_ALERT_URLS",'
                    " and that variable holds the URLs"
                )


class Retention(_Table, frozen=True):
    dagster: timedelta = timedelta(days=30)
    ledger: timedelta | None = None

    def __post_init__(self) -> None:
        # "0" for "for ever" or "6m" for six months would delete the history.
        if any(span is not None and span < timedelta(days=1) for span in (self.dagster, self.ledger)):
            raise ValueError('history is kept for at least a day, and m is minutes. Write days, as in "180d"')


class WarehouseSettings(_Table, frozen=True):
    kind: Literal["duckdb", "snowflake"] = "duckdb"
    path: Path | None = None
    """The DuckDB file. None: warehouse.duckdb in the state folder."""
    schema: str = "github_actions"


class LedgerSettings(_Table, frozen=True):
    home: Path | None = None
    """The state folder, unless FSC_HOME names one."""


class File(_Table, frozen=True):
    repo: tuple[Repo, ...] = ()
    defaults: RepoSettings = RepoSettings()
    github: GitHubSettings = GitHubSettings()
    alerts: AlertSettings = AlertSettings()
    ledger: LedgerSettings = LedgerSettings()
    retention: Retention = Retention()
    warehouse: WarehouseSettings = WarehouseSettings()
    ui: UiSettings = UiSettings()

    @property
    def secret_variables(self) -> set[str]:
        for_dbt = (name for repo in self.repo for name in referenced_variables(repo.env))
        return {*for_dbt, *self.github.tokens.values(), *self.alerts.routes.values()}


def _within_repo(key: str, text: str) -> str:
    path = PurePosixPath(text.strip().replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or "\0" in text:
        raise ValueError(f'{key} has "{text}". Write a path from the repo\'s root, without .. or a leading /')
    return "/".join(path.parts)
