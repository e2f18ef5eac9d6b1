"""fsc.toml and the environment, read once."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import fields, force_setattr

from fsc_orchestration.errors import UserError
from fsc_orchestration.links import UiSettings
from fsc_orchestration.repo_env import VARIABLE_NAME, check_env, marked_as_secret
from fsc_orchestration.times import parse_duration

MAX_CONFIG_BYTES = 5_000_000
DEMO_API_URL_FILE = "api_url"
# Kept from the demo, so that it can never reach a real GitHub or write to a real ledger.
_PRODUCTION_VARIABLES = ("GITHUB_", "FSC_DATABASE_URL", "FSC_HEARTBEAT_URL")
_REPO_NAME = re.compile(r"[\w-][\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)
_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*?)`(?: - at `(.*)`)?", re.DOTALL)
_DURATION_KEYS = {"max_late", "timeout", "remind_every", "dagster", "ledger"}
_PATH_KEYS = {"path", "ca_bundle", "profiles_dir", "home"}
_WHICH_DBT = {"dbt_executable", "dbt_requirements"}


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


class _File(_Table, frozen=True):
    repo: tuple[Repo, ...] = ()
    defaults: RepoSettings = RepoSettings()
    github: GitHubSettings = GitHubSettings()
    alerts: AlertSettings = AlertSettings()
    ledger: LedgerSettings = LedgerSettings()
    retention: Retention = Retention()
    warehouse: WarehouseSettings = WarehouseSettings()
    ui: UiSettings = UiSettings()


@dataclass(frozen=True)
class Config:
    file: Path
    home: Path
    shared_home: Path | None = None
    """The state folder of a shell without FSC_HOME."""
    repos: tuple[Repo, ...] = ()
    github: GitHubSettings = field(default_factory=GitHubSettings)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    retention: Retention = field(default_factory=Retention)
    warehouse: WarehouseSettings = field(default_factory=WarehouseSettings)
    ui: UiSettings = field(default_factory=UiSettings)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Holds secrets: never print or store it."""

    def variable(self, name: str) -> str | None:
        return self.env.get(name, "").strip() or None

    @property
    def start_on(self) -> bool | None:
        """None: START_GHA_TASKS is neither true nor false."""
        return {"true": True, "false": False}.get((self.variable("START_GHA_TASKS") or "").lower())

    @property
    def is_demo(self) -> bool:
        return self.variable("FSC_DEMO") is not None

    def repo(self, name: str) -> Repo | None:
        return next((repo for repo in self.repos if repo.name == name), None)

    def make_home(self) -> Path:
        return make_state_folder(self.home)


def make_state_folder(folder: Path) -> Path:
    """Create a folder that keeps itself out of git."""
    ignore = folder / ".gitignore"
    try:
        if not ignore.exists():
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            ignore.write_text("*\n")
    except OSError as error:
        raise UserError(
            f"{folder}: {error.strerror}. Set FSC_HOME to a folder that can be written."
        ) from None
    return folder


def find_config(env: Mapping[str, str] = os.environ) -> Path | None:
    if named := env.get("FSC_CONFIG"):
        return Path(named).expanduser().absolute()
    here = Path.cwd() / "fsc.toml"
    return here if here.exists() else None


def state_folder(beside: Path, env: Mapping[str, str] = os.environ) -> Path:
    return Path(env.get("FSC_HOME") or beside / ".fsc").expanduser().absolute()


def demo_folder(env: Mapping[str, str] = os.environ) -> Path:
    return state_folder(Path.cwd(), env) / "demo"


def current_config(env: Mapping[str, str] = os.environ) -> Config:
    """Return the user's settings or, without an fsc.toml, those of the demo that has run here."""
    if file := find_config(env):
        return load_config(file, env)
    folder = demo_folder(env)
    if not (folder / DEMO_API_URL_FILE).exists():
        raise UserError(
            "There is no fsc.toml here. Write one, set FSC_CONFIG, or try the demo with `fsc dev`."
        )
    harmless = {name: value for name, value in env.items() if not name.startswith(_PRODUCTION_VARIABLES)}
    own = {
        "FSC_DEMO": "1",
        "FSC_CONFIG": str(folder / "fsc.toml"),
        "FSC_HOME": str(folder),
        "GITHUB_API_URL": (folder / DEMO_API_URL_FILE).read_text(),
        "GITHUB_TOKEN": "demo-token",
        "START_GHA_TASKS": "true",
    }
    return load_config(folder / "fsc.toml", harmless | own)


def load_config(file: Path, env: Mapping[str, str] = os.environ) -> Config:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(
                f"it is larger than {MAX_CONFIG_BYTES:,} bytes. Check that it is the right file."
            )
        settings = _parse(tomllib.loads(file.read_text(encoding="utf-8-sig")), file.parent)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check FSC_CONFIG and the file's permissions.") from None
    except UnicodeDecodeError:
        raise UserError(f"{file}: it is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}: {error}. Put text in quotes, and Windows paths in 'single' ones.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{file}: {_explained(error)}") from None
    default_home = settings.ledger.home or state_folder(file.parent, {})
    return Config(
        file=file,
        home=state_folder(file.parent, env) if env.get("FSC_HOME") else default_home,
        shared_home=default_home,
        repos=settings.repo,
        github=settings.github,
        alerts=settings.alerts,
        retention=settings.retention,
        warehouse=settings.warehouse,
        ui=settings.ui,
        env={**env, **marked_as_secret((repo.env for repo in settings.repo), env)},
    )


def _explained(error: Exception) -> str:
    what = str(error).replace("`$.", "`").replace(".policy", "")
    if unknown := _UNKNOWN_KEY.fullmatch(what):
        key, table = unknown.groups()
        return f'{table or "the top of the file"} has no setting "{key}". {_hint(key)}'
    fix = " Numbers, true and false take no quotes." if "got `str`" in what else ""
    fix = fix or (" Put it in quotes." if "Expected `str" in what else "")
    return f"{what.rstrip('.')}.{fix}"


def _hint(key: str) -> str:
    homes: list[tuple[str, type[Struct]]] = [
        ("[[repo]] or [defaults]", Policy),
        ("[[repo]] or [defaults]", RepoSettings),
        ("[[repo]]", Repo),
        ("a manifest's { }", PublishedManifest),
        ("[github]", GitHubSettings),
        ("[alerts]", AlertSettings),
        ("[ledger]", LedgerSettings),
        ("[retention]", Retention),
        ("[warehouse]", WarehouseSettings),
        ("[ui]", UiSettings),
    ]
    hints = {name: "[[repo]]" if name == "repo" else f"[{name}]" for name in _File.__struct_fields__}
    for heading, table in homes:
        hints = {each.encode_name: f"{each.encode_name}, under {heading}" for each in fields(table)} | hints
    del hints["policy"]
    close = get_close_matches(key[:100].lower(), hints, n=1, cutoff=0.75)
    return f"Did you mean {hints[close[0]]}?" if close else "docs/configuration.md lists the settings."


def _parse(raw: dict[str, Any], folder: Path) -> _File:
    repos = raw.get("repo", [])
    if not isinstance(repos, list) or not all(isinstance(repo, dict) for repo in repos):
        raise ValueError("each repo needs a [[repo]] heading, with two pairs of brackets.")
    for table in (*repos, *raw.values()):
        if isinstance(table, dict):
            _read_typed_text(table, folder)
    defaults = raw.get("defaults", {})
    # First, or its mistakes would be blamed on a repo.
    raw["defaults"] = _with_defaults(defaults, {}) if isinstance(defaults, dict) else defaults
    msgspec.convert({"defaults": raw["defaults"]}, _File)
    settings = msgspec.convert(raw | {"repo": [_with_defaults(repo, defaults) for repo in repos]}, _File)
    _check_repo_names(settings.repo)
    return settings


def _with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Merge a repo's table over [defaults], and gather the keys of its policy."""
    inherited = {
        key: value for key, value in defaults.items() if key not in _WHICH_DBT or not own.keys() & _WHICH_DBT
    }
    table = inherited | own
    if isinstance(own.get("env"), dict):
        table["env"] = defaults.get("env", {}) | own["env"]
    table["policy"] = {key: table.pop(key) for key in Policy.__struct_fields__ if key in table}
    return table


def _read_typed_text(table: dict[str, Any], folder: Path) -> None:
    """Turn what people write into the settings' types, in place: durations, paths, and lists of one."""
    for key, value in table.items():
        if key in _DURATION_KEYS:
            try:
                table[key] = parse_duration(str(value))
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        elif key in _PATH_KEYS and isinstance(value, str):
            table[key] = (folder / Path(value).expanduser()).resolve()
        elif key == "overlap" and isinstance(value, str):
            table[key] = value.strip().lower()
            if table[key] not in list(Overlap):
                raise ValueError(f'overlap cannot be "{value}". Write one of: {", ".join(Overlap)}.')
        elif key == "name" and isinstance(value, str):
            table[key] = value.strip()
        elif key in {"manifest", "dbt_projects"} and not isinstance(value, list):
            table[key] = [value]
        elif key == "env" and isinstance(value, dict):
            table[key] = {name: str(v).lower() if isinstance(v, int) else v for name, v in value.items()}


def _within_repo(key: str, text: str) -> str:
    path = PurePosixPath(text.strip().replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or "\0" in text:
        raise ValueError(f'{key} has "{text}". Write a path from the repo\'s root, without .. or a leading /')
    return "/".join(path.parts)


def _check_repo_names(repos: tuple[Repo, ...]) -> None:
    seen = set()
    for repo in repos:
        if not _REPO_NAME.fullmatch(repo.name):
            raise ValueError(f'"{repo.name}" is not a repo name. Write owner/repo, as in "acme/models".')
        if repo.name.lower() in seen:
            raise ValueError(f'"{repo.name}" is listed twice, which would run it twice. Remove one.')
        seen.add(repo.name.lower())
