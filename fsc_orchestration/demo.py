"""The demo: a copy of the bundled dbt project, and a fake GitHub that plays its workflows."""

import shutil
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

from filelock import FileLock

from fsc_orchestration.config import (
    DEMO_API_URL_FILE,
    Config,
    demo_folder,
    make_state_folder,
)
from fsc_orchestration.dbt.runner.prepare import prepare_project
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import UNDER_WAY, Reason, State
from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from fsc_orchestration.times import utc_now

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
_FAILS_EVERY = 10
_ERROR = """\
  Runtime Error in model token_recipients (models/privacy/token_recipients.sql)
  Binder Error: Referenced column "to_address" not found in FROM clause!
"""


def lay_out_demo() -> None:
    """Write the demo's project and settings into the state folder, unless they are there."""
    folder = demo_folder()
    with FileLock(make_state_folder(folder.parent) / "demo.lock"):
        if not (folder / DEMO_API_URL_FILE).exists():
            _write_files(folder)


def _write_files(folder: Path) -> None:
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
        (folder / DEMO_API_URL_FILE).write_text(f"http://127.0.0.1:{free.getsockname()[1]}")


def play_github(config: Config) -> None:
    """Be the demo's GitHub until this process ends."""
    address = urlsplit(config.env["GITHUB_API_URL"])
    with ExitStack() as stack:
        try:
            stack.enter_context(serve(_fake_github(), address.port or 0))
        except OSError:
            raise SystemExit(
                f"The demo's GitHub cannot listen on {address.netloc}. Stop the other `fsc dev`"
                f" in this folder, or delete {config.home}."
            ) from None
        # The runs of the last demo were only in its memory.
        with closing(open_ledger(config)) as ledger, ledger.write() as db:
            for slot in (slot for slot in slots.in_states(db, UNDER_WAY) if not slot.is_native):
                asked = transitions.request_cancel(db, slot, "a restart", now := utc_now()) or slot
                transitions.close(
                    db, asked, State.CANCELLED, Reason.CANCELLED_ON_REQUEST, "The demo stopped.", now
                )
        try:
            prepare_project(Project(config, config.repos[0]))
        except UserError as error:
            print(f"The demo's dbt project could not be parsed. {error}", file=sys.stderr)
        Event().wait()


def _fake_github() -> FakeGitHub:
    github = FakeGitHub(keep_requests=0, keep_runs=500)
    github.add_repo(DEMO_REPO)
    scripts = {
        "dbt_run_transfers": Outcome(duration=12, log=_dbt_log(["incremental model main.token_transfers"])),
        "dbt_run_totals": Outcome(duration=8, log=_dbt_log(["table model main.token_totals"])),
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
        return Outcome("failure", duration=5, log=_dbt_log([model], error=_ERROR))
    return Outcome(duration=5, log=_dbt_log([model]))


def _dbt_log(models: Sequence[str], error: str = "") -> str:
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
