"""What the demo's workflows do on the stand-in, and starting it."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from threading import Thread
from urllib.parse import urlsplit

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.prepare import prepare_repo
from fsc_orchestration.demo.project import DEMO_REPO
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import UNDER_WAY, State
from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve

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
