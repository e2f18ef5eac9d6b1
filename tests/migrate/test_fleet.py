import json
import subprocess
from collections import Counter
from datetime import timedelta

import pytest

from benchmarks import fleet
from fsc_orchestration.config import load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.cron import parse_cron
from tests.migrate.migrating import NOW, migrate, snapshot
from tests.schedules.repos import NEW_CSV, SEED, fsc, make_repo, planned, write

NIGHTLY = {"load.yml": "on:\n  schedule:\n    - cron: 0 1 * * *\n"}


def clone(root, origin):
    make_repo(root, None, NIGHTLY)
    for arguments in (["init", "-q"], ["remote", "add", "origin", origin]):
        subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True)


def listed(folder):
    return {repo.path.name: repo.name for repo in load_config(folder / "fsc.toml").repos}


def test_one_command_moves_a_fleet_and_its_week_of_slots_is_the_same(tmp_path):
    rows = fleet.generate()
    fleet.write_old_fleet(rows, tmp_path)
    before = snapshot(tmp_path)
    command = ("migrate", ".", "--tasks", "tasks.csv")

    shown = fsc(tmp_path, *command).stdout
    assert "would move 182 GitHub crons and 345 tasks" in shown
    assert "\n-  schedule:\n" in shown
    assert snapshot(tmp_path) == before

    assert fsc(tmp_path, *command, "--write").returncode == 0
    week = Counter(
        (row.repo, row.workflow, f"{instant:%Y-%m-%dT%H:%M:%SZ}")
        for row in rows
        for instant in parse_cron(row.cron).instants("UTC", NOW, NOW + timedelta(days=7))
    )
    assert Counter(tuple(slot.values()) for slot in planned(tmp_path, end="2027-01-11")) == week
    assert fsc(tmp_path, "check").stdout == "527 schedules in 42 files: all is well.\n"
    assert (tmp_path / "suspend_tasks.sql").read_text().count("SUSPEND;") == 345
    assert fsc(tmp_path, *command, "--write").stdout == "Nothing to change.\n"


def test_checkouts_are_named_by_their_origins(tmp_path):
    clone(tmp_path / "a", "git@git.example:acme/prices.git")
    clone(tmp_path / "b", "https://user:secret@git.example:8443/acme/blocks/")
    make_repo(tmp_path / "c", None, NIGHTLY)
    make_repo(tmp_path / "unscheduled", None, {"ci.yml": "on: push"})
    make_repo(tmp_path, None, {"own.yml": "on: push"})

    assert migrate(tmp_path) == ""
    assert listed(tmp_path) == {"a": "acme/prices", "b": "acme/blocks", "c": "acme/c"}


@pytest.mark.parametrize(("owner", "name"), [("acme", "acme/a"), (None, "OWNER_UNKNOWN/a")])
def test_an_owner_is_never_made_up(tmp_path, owner, name):
    make_repo(tmp_path / "a", None, NIGHTLY)

    assert ("Pass --owner" in migrate(tmp_path, owner=owner)) == (owner is None)
    assert listed(tmp_path) == {"a": name}


def test_settings_that_exist_are_obeyed_and_only_added_to(tmp_path):
    settings = b'# ours\r\n[[repo]]\r\nname = "acme/x"\r\npath = "a"\r\nschedules = "ops/s.csv"\r\n[github]'
    write(tmp_path / "fsc.toml", settings)
    for name in "ab":
        make_repo(tmp_path / name, None, NIGHTLY)

    migrate(tmp_path)

    assert (tmp_path / "fsc.toml").read_bytes().startswith(settings + b"\r\n")
    assert listed(tmp_path) == {"a": "acme/x", "b": "acme/b"}
    assert (tmp_path / "a/ops/s.csv").exists()


def test_two_clones_of_one_repo_are_refused(tmp_path):
    for name in "ab":
        clone(tmp_path / name, "git@git.example:acme/prices.git")

    with pytest.raises(UserError, match="checkouts of one repo"):
        migrate(tmp_path)


def test_a_repo_that_cannot_move_fails_the_command_and_stops_no_other(tmp_path):
    make_repo(tmp_path / "bad", "no header", NIGHTLY)
    make_repo(tmp_path / "good", None, NIGHTLY)

    result = fsc(tmp_path, "migrate", ".", "--owner", "acme", "--write", "--json")

    assert result.returncode == 1
    assert [problem["file"] for problem in json.loads(result.stdout)["problems"]] == [f"bad/{SEED}"]
    assert (tmp_path / "good" / NEW_CSV).exists()


def test_a_cron_stays_if_its_row_cannot_be_written(tmp_path):
    make_repo(tmp_path, None, NIGHTLY)
    write(tmp_path / "fsc.toml", '[[repo]]\nname = "acme/a"\npath = "."\nschedules = "ops/s.csv"')
    write(tmp_path / "ops", "a file where the folder should be")
    before = snapshot(tmp_path)

    result = fsc(tmp_path, "migrate", ".", "--write")

    assert (result.returncode, snapshot(tmp_path)) == (1, before)
    assert "run the command again" in result.stderr


@pytest.mark.parametrize("folder", [".", "absent"])
def test_a_folder_without_checkouts_is_an_error(tmp_path, folder):
    assert "Give a checkout" in fsc(tmp_path, "migrate", folder).stderr


def test_a_seed_kept_elsewhere_is_never_passed_over_for_a_new_one(tmp_path):
    path = "data/ops/github_actions__workflows.csv"
    root = make_repo(tmp_path / "models", None, NIGHTLY)
    seed = write(root / path, "workflow_name,workflow_schedule\nold,5 * * * *\n")
    before = snapshot(tmp_path)

    assert f'schedules = "{path}"' in migrate(tmp_path, owner="acme")
    assert snapshot(tmp_path) == before

    write(tmp_path / "fsc.toml", f'[[repo]]\nname = "acme/models"\npath = "models"\nschedules = "{path}"')
    migrate(tmp_path)
    assert seed.read_text().splitlines()[1:] == ["old,5 * * * *", 'load,"0 1 * * *"']


def test_the_seed_of_an_installed_package_is_not_the_repos(tmp_path):
    write(make_repo(tmp_path, None, NIGHTLY) / "dbt_packages/other" / SEED, "")

    assert migrate(tmp_path) == ""
    assert "load" in (tmp_path / NEW_CSV).read_text()


def test_the_report_opens_with_a_table_and_says_a_repeated_thing_once(tmp_path):
    for name in "abc":
        write(
            make_repo(tmp_path / name, None, NIGHTLY) / "Makefile",
            "tasks:\n\tdbt run-operation create_gha_tasks",
        )
    make_repo(tmp_path / "a", None, {"fast.yml": "on:\n  schedule:\n    - cron: '* * * * *'\n"})
    make_repo(tmp_path / "d", None, NIGHTLY)

    lines = fsc(tmp_path, "migrate", ".", "--owner", "acme", "--write").stdout.splitlines()

    assert lines[:7] == [
        "REPO    MOVED  LEFT ON CRON  NEEDS YOU",
        "acme/a  1      1             1",
        "acme/b  1      0             1",
        "acme/c  1      0             1",
        "acme/d  1      0             0",
        "",
        "Needs you before the cut-over (3)",
    ]
    assert lines[7].startswith("a/Makefile:2: warning: This creates the Snowflake tasks again")
    assert lines[8:11] == [
        "  2 more like it: b/Makefile:2, c/Makefile:2",
        "",
        "Left alone, and running as before (1)",
    ]
    assert len(lines) == 14


@pytest.mark.parametrize(
    ("options", "shown"),
    [((), True), (("--no-diff",), False), (("--write",), False), (("--write", "--diff"), True)],
)
def test_the_diff_is_shown_without_write_or_on_request(tmp_path, options, shown):
    make_repo(tmp_path, None, NIGHTLY)

    assert ("-  schedule:" in fsc(tmp_path, "migrate", ".", *options).stdout) == shown
