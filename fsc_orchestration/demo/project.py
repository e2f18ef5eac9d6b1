"""The demo's settings and its working copy of the bundled dbt project."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from fsc_orchestration.config import Config, find_config, load_config, state_folder
from fsc_orchestration.errors import UserError

DEMO_REPO = "demo/analytics"

_HERE = Path(__file__).parent
# A wheel carries the project inside this package; a checkout has it at the top.
BUNDLED_PROJECT = (
    _HERE / "dbt_project" if (_HERE / "dbt_project").is_dir() else _HERE.parents[1] / "dbt_project"
)

_SETTINGS = f"""\
[[repo]]
name = "{DEMO_REPO}"
path = "project"

[warehouse]
path = "project/analytics.duckdb"
"""
# Kept from the demo, so that it can never reach a real GitHub or write to a real ledger.
_PRODUCTION_VARIABLES = ("GITHUB_", "FSC_DATABASE_URL", "FSC_HEARTBEAT_URL")


def demo_folder(env: Mapping[str, str] = os.environ) -> Path:
    return state_folder(Path.cwd(), env) / "demo"


def is_demo(config: Config) -> bool:
    return config.variable("FSC_DEMO") is not None


def create_demo(api_url: str, env: Mapping[str, str] = os.environ) -> Config:
    """Lay the demo out in the state folder, pointed at the stand-in that listens at `api_url`."""
    folder = demo_folder(env)
    Config(file=folder / "fsc.toml", home=folder.parent).make_home()
    leftovers = shutil.ignore_patterns("target", "dbt_packages", "logs", "*.duckdb", "__pycache__")
    shutil.copytree(BUNDLED_PROJECT, folder / "project", ignore=leftovers, dirs_exist_ok=True)
    (folder / "fsc.toml").write_text(_SETTINGS)
    (folder / "api_url").write_text(api_url)
    return _load_demo(folder, env)


def current_config(env: Mapping[str, str] = os.environ) -> Config:
    """Give the user's settings or, without an fsc.toml, those of the demo that has run here."""
    if file := find_config(env):
        return load_config(file, env)
    if (demo_folder(env) / "api_url").exists():
        return _load_demo(demo_folder(env), env)
    raise UserError("There is no fsc.toml here. Write one, set FSC_CONFIG, or try the demo with `fsc dev`.")


def _load_demo(folder: Path, env: Mapping[str, str]) -> Config:
    harmless = {name: value for name, value in env.items() if not name.startswith(_PRODUCTION_VARIABLES)}
    own = {
        "FSC_DEMO": "1",
        "FSC_CONFIG": str(folder / "fsc.toml"),
        "FSC_HOME": str(folder),
        "GITHUB_API_URL": (folder / "api_url").read_text(),
        "GITHUB_TOKEN": "demo-token",
        "START_GHA_TASKS": "true",
    }
    return load_config(folder / "fsc.toml", harmless | own)
