"""fsc.toml and the environment, read once."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fsc_orchestration.config.parser import read_file
from fsc_orchestration.config.secrets import with_secrets as with_secrets
from fsc_orchestration.config.tables import AlertSettings as AlertSettings
from fsc_orchestration.config.tables import GitHubSettings as GitHubSettings
from fsc_orchestration.config.tables import Overlap as Overlap
from fsc_orchestration.config.tables import Policy as Policy
from fsc_orchestration.config.tables import PublishedManifest as PublishedManifest
from fsc_orchestration.config.tables import Repo as Repo
from fsc_orchestration.config.tables import Retention as Retention
from fsc_orchestration.config.tables import WarehouseSettings as WarehouseSettings
from fsc_orchestration.errors import UserError
from fsc_orchestration.links import UiSettings

DEMO_API_URL_FILE = "api_url"
# Kept from the demo, so that it can never reach a real GitHub or write to a real ledger.
_PRODUCTION_VARIABLES = ("GITHUB_", "FSC_DATABASE_URL", "FSC_HEARTBEAT_URL")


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
    settings = read_file(file)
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
        env=with_secrets(env, settings.secret_variables),
    )
