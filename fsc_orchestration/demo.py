"""The demo: a copy of the bundled dbt project, and a fake GitHub that plays its workflows."""

import logging
import os
import shutil
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

from fsc_orchestration.config import Config, find_config, load_config, make_state_folder, state_folder
from fsc_orchestration.dbt.prepare import prepare_repo
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import UNDER_WAY, State
from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve

DEMO_REPO = "demo/analytics"

_HERE = Path(__file__).parent
# A wheel carries the project inside this package; a checkout has it at the top.
_IN_WHEEL = _HERE / "dbt_project"
BUNDLED_PROJECT = _IN_WHEEL if _IN_WHEEL.is_dir() else _HERE.parent / "dbt_project"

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


_FAILS_EVERY = 10
_ERROR = """\
  Runtime Error in model token_recipients (models/privacy/token_recipients.sql)
  Binder Error: Referenced column "to_address" not found in FROM clause!
"""
_playing: list[ExitStack] = []


def keep_playing(config: Config, ledger: Ledger) -> None:
    """Start the stand-in in this process, unless it is already running here or elsewhere."""
    if _playing:
        return
    stack = ExitStack()
    try:
        stack.enter_context(serve(_stage(), urlsplit(config.env["GITHUB_API_URL"]).port or 0))
    except OSError:
        return
    _playing.append(stack)
    with ledger.write() as db:
        for slot in (slot for slot in slots.in_states(db, UNDER_WAY) if not slot.is_native):
            slots.change(
                db, slot, state=State.CANCELLED, cancelled_by="a restart", reason="The demo stopped."
            )
    Thread(target=_prepare, args=(config,), daemon=True).start()


def _stage() -> FakeGitHub:
    github = FakeGitHub(keep_requests=0, keep_runs=500)
    github.add_repo(DEMO_REPO)
    scripts = {
        "dbt_run_transfers": Outcome(duration=12, log=_log(["incremental model main.token_transfers"])),
        "dbt_run_totals": Outcome(duration=8, log=_log(["table model main.token_totals"])),
        "dbt_run_streamline": Outcome(duration=25),
        "dbt_docs_weekly": Outcome(duration=40),
    }
    for name, script in scripts.items():
        github.add_workflow(DEMO_REPO, f"{name}.yml", script=script)
    github.add_workflow(DEMO_REPO, "dbt_run_privacy.yml", script=_fails_now_and_then)
    return github


def _fails_now_and_then(run: int, attempt: int) -> Outcome:
    model = "view model main.token_recipients"
    if run % _FAILS_EVERY == 1 and attempt == 1:
        return Outcome("failure", duration=5, log=_log([model], error=_ERROR))
    return Outcome(duration=5, log=_log([model]))


def _log(models: Sequence[str], error: str = "") -> str:
    """As dbt prints it."""
    total, lines = len(models), ["Running with dbt=1.11.0"]
    verb, status = ("ERROR creating", "ERROR") if error else ("OK created", "OK")
    for number, model in enumerate(models, 1):
        lines.append(f"{number} of {total} START sql {model} {'.' * 20} [RUN]")
        lines.append(f"{number} of {total} {verb} sql {model} {'.' * 15} [{status} in 0.42s]")
    lines += (
        ["Completed with 1 error, 0 partial successes, and 0 warnings:", *error.splitlines()] if error else []
    )
    passed = 0 if error else total
    lines.append(f"Done. PASS={passed} WARN=0 ERROR={total - passed} SKIP=0 NO-OP=0 TOTAL={total}")
    return "\n".join(line if line.startswith("  Binder") else f"12:00:00  {line}" for line in lines)


def _prepare(config: Config) -> None:
    try:
        prepare_repo(config, config.repos[0])
    except UserError as error:
        logging.getLogger("dagster").error("The demo's dbt project could not be parsed. %s", error)
