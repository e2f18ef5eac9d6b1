"""The demo's settings and its working copy of the bundled dbt project."""

import os
import shutil
import socket
from collections.abc import Mapping
from pathlib import Path

from fsc_orchestration.config import Config, find_config, load_config, make_state_folder, state_folder
from fsc_orchestration.errors import UserError

DEMO_REPO = "demo/analytics"

_HERE = Path(__file__).parent
# A wheel carries the project inside this package; a checkout has it at the top.
_IN_WHEEL = _HERE / "dbt_project"
BUNDLED_PROJECT = _IN_WHEEL if _IN_WHEEL.is_dir() else _HERE.parents[1] / "dbt_project"

_SETTINGS = f"""\
[[repo]]
name = "{DEMO_REPO}"
path = "project"

[warehouse]
path = "project/analytics.duckdb"
"""
_WORKFLOWS = (
    "dbt_docs_weekly",
    "dbt_run_privacy",
    "dbt_run_streamline",
    "dbt_run_totals",
    "dbt_run_transfers",
)
_WORKFLOW = """\
on: workflow_dispatch
jobs:
  run_dbt_jobs:
    runs-on: ubuntu-latest
    steps:
      - run: dbt run
"""
# Kept from the demo, so that it can never reach a real GitHub or write to a real ledger.
_PRODUCTION_VARIABLES = ("GITHUB_", "FSC_DATABASE_URL", "FSC_HEARTBEAT_URL")


def is_demo(config: Config) -> bool:
    return config.variable("FSC_DEMO") is not None


def current_config(env: Mapping[str, str] = os.environ) -> Config:
    """Give the user's settings or, without an fsc.toml, those of the demo that has run here."""
    if file := find_config(env):
        return load_config(file, env)
    if (_demo_folder(env) / "api_url").exists():
        return _load_demo(_demo_folder(env), env)
    raise UserError("There is no fsc.toml here. Write one, set FSC_CONFIG, or try the demo with `fsc dev`.")


def config_or_demo(env: Mapping[str, str] = os.environ) -> Config:
    """Give the user's settings or, without an fsc.toml, lay the demo out in the state folder."""
    if find_config(env) is None:
        from filelock import FileLock

        folder = _demo_folder(env)
        with FileLock(make_state_folder(folder.parent) / "demo.lock"):
            if not (folder / "api_url").exists():
                _lay_out(folder)
    return current_config(env)


def _demo_folder(env: Mapping[str, str]) -> Path:
    return state_folder(Path.cwd(), env) / "demo"


def _lay_out(folder: Path) -> None:
    leftovers = shutil.ignore_patterns("target", "dbt_packages", "logs", "*.duckdb", "__pycache__")
    shutil.copytree(
        BUNDLED_PROJECT,
        folder / "project",
        ignore=leftovers,
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    workflows = folder / "project" / ".github" / "workflows"
    workflows.mkdir(parents=True, exist_ok=True)
    for name in _WORKFLOWS:
        (workflows / f"{name}.yml").write_text(_WORKFLOW)
    (folder / "fsc.toml").write_text(_SETTINGS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        (folder / "api_url").write_text(f"http://127.0.0.1:{free.getsockname()[1]}")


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
