"""The demo's two repos, its made-up week, and the mistake that is left for the visitor to mend."""

import shutil
import socket
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from filelock import FileLock

from fsc_orchestration.config import DEMO_API_URL_FILE, Config, current_config, demo_folder, make_state_folder
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import pauses, slots
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Diagnosis, Slot, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import utc_now

ANALYTICS, REPORTING = "demo/analytics", "demo/reporting"
TRANSFERS, PRIVACY = Key(ANALYTICS, "dbt_run_transfers"), Key(ANALYTICS, "dbt_run_privacy")
REACH, DOCS = Key(REPORTING, "dbt_run_reach"), Key(ANALYTICS, "dbt_docs_weekly")
COMMANDS = {
    TRANSFERS: "build -s +token_transfers",
    Key(ANALYTICS, "dbt_run_totals"): "build -s token_totals row_count transfer_count",
    PRIVACY: "build -s private_count token_recipients",
    Key(ANALYTICS, "dbt_run_streamline"): "test -s token_transfers",
    DOCS: "compile",
    REACH: "build",
}
"""What each workflow runs dbt with."""

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the project inside the package; a checkout has it at the top.
_IN_WHEEL = _PACKAGE / "dbt_project"
BUNDLED_PROJECT = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "dbt_project"

_FOLDERS = {ANALYTICS: "project", REPORTING: "reporting"}
_BROKEN_FILE, _RIGHT, _WRONG = "project/models/privacy/token_recipients.sql", "to_address", "to_adress"
_AUTHOR, _MADE_UP = "the demo", "Made up for the demo."
_MADE_UP_EVERY, _MADE_UP_SLOTS = timedelta(hours=4), 42

_WORKFLOW = """\
on: workflow_dispatch
jobs:
  run_dbt_jobs:
    runs-on: ubuntu-latest
    steps:
      - run: dbt {command}
"""
_FILES = {
    "fsc.toml": "".join(f'[[repo]]\nname = "{name}"\npath = "{path}"\n\n' for name, path in _FOLDERS.items())
    + '[warehouse]\npath = "project/analytics.duckdb"\n',
    "reporting/.github/github_actions__workflows.csv": """\
workflow_name,workflow_schedule
dbt_run_reach,* * * * *
""",
    "reporting/dbt_project.yml": "name: reporting\nprofile: reporting\n",
    "reporting/profiles.yml": """\
reporting:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: ../project/analytics.duckdb
      schema: reporting
""",
    "reporting/models/_reporting.yml": """\
sources:
  - name: analytics
    schema: main
    tables:
      - name: token_recipients

models:
  - name: token_reach
    description: The tokens, ranked by how many addresses received them.
""",
    "reporting/models/token_reach.sql": """\
{{ config(materialized='table') }}

select symbol, rank() over (order by recipients desc nulls last) as place
from {{ source('analytics', 'token_recipients') }}
""",
}


def lay_out_demo() -> None:
    """Write the demo's repos, settings and history into the state folder, unless they are there."""
    folder = demo_folder()
    with FileLock(make_state_folder(folder.parent) / "demo.lock"):
        if not (folder / DEMO_API_URL_FILE).exists():
            _write_files(folder)
            _write_ledger(current_config(), utc_now())


def demo_notices(config: Config) -> Iterator[str]:
    yield "There is no fsc.toml here, so this is the demo. A stand-in on this machine plays GitHub."
    yield "Its first week of history is made up. The runs from now on use real dbt."
    file = config.home / _BROKEN_FILE
    if file.exists() and _WRONG in file.read_text():
        yield f"{PRIVACY.workflow} will keep failing. To mend it, change {_WRONG} to {_RIGHT} in {file}"


def _write_files(folder: Path) -> None:
    leftovers = shutil.ignore_patterns("target", "dbt_packages", "logs", "*.duckdb", "__pycache__")
    shutil.copytree(
        BUNDLED_PROJECT,
        folder / _FOLDERS[ANALYTICS],
        ignore=leftovers,
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    workflows = {
        f"{_FOLDERS[key.repo]}/.github/workflows/{key.workflow}.yml": _WORKFLOW.format(command=command)
        for key, command in COMMANDS.items()
    }
    broken = {_BROKEN_FILE: (folder / _BROKEN_FILE).read_text().replace(_RIGHT, _WRONG)}
    for name, text in (_FILES | workflows | broken).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as free:
        (folder / DEMO_API_URL_FILE).write_text(f"http://127.0.0.1:{free.getsockname()[1]}")


def _write_ledger(config: Config, now: datetime) -> None:
    with closing(open_ledger(config)) as ledger:
        entries = known_schedules(ledger, config)
        with ledger.write() as db:
            slots.add(db, _made_up_week(now))
            note = "The docs site is moving. Resume when it has its new address."
            pauses.pause(db, pauses.scope_of(DOCS), by=_AUTHOR, now=now, note=note)
            # So that the first screen need not wait for the next minute.
            for key in (TRANSFERS, PRIVACY):
                record_manual(db, entries[key].schedule, by=_AUTHOR, now=now)


def _made_up_week(now: datetime) -> Iterator[Slot]:
    random, last = Random(0), now.replace(minute=0, second=0, microsecond=0)
    for age in range(_MADE_UP_SLOTS, 0, -1):
        for number, key in enumerate((key for key in COMMANDS if key != DOCS), 1):
            due_at, has_failed = last - age * _MADE_UP_EVERY, key == REACH and age in (17, 30, 31)
            sent_at = due_at + timedelta(seconds=random.uniform(0.1, 0.4))
            yield Slot(
                repo=key.repo,
                workflow=key.workflow,
                due_at=due_at,
                state=State.FAILED if has_failed else State.SUCCEEDED,
                reason=_MADE_UP,
                sent_at=sent_at,
                started_at=sent_at,
                ended_at=sent_at + timedelta(seconds=(4 + number) * random.uniform(0.8, 1.3)),
                diagnosis=Diagnosis() if has_failed else None,
            )
