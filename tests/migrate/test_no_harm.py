"""A migration as a team lives it: the commit, a fresh clone, dbt's next seed, and the way back."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import pytest

from benchmarks import fleet
from fsc_orchestration.config import load_config
from tests.health.watched import WatchedRig
from tests.migrate.migrating import export, migrate, snapshot, task
from tests.schedules.repos import DISPATCHABLE, HEADER, JOBS, NEW_CSV, SEED, fsc, git, make_repo, write

NIGHTLY = "on:\n  schedule:\n    - cron: 0 1 * * *\n" + JOBS
BY_EVENT = NIGHTLY + "        if: github.event_name == 'schedule'\n"
PROJECT = "name: shop\nprofile: shop\nseed-paths: [data]\n"
NAMING = """
{% macro generate_schema_name(custom, node) %}{{ node.name.split('__')[0] }}{% endmacro %}
{% macro generate_alias_name(custom, node) %}{{ node.name.split('__')[1] }}{% endmacro %}
"""


def dbt_project(root, warehouse):
    write(root / "dbt_project.yml", PROJECT)
    write(root / "macros/naming.sql", NAMING)
    write(root / "data/prices__rates.csv", "rate\n1\n")
    write(
        root / "profiles.yml", f"shop:\n  target: a\n  outputs:\n    a: {{type: duckdb, path: {warehouse}}}"
    )


def dbt_seed(root, scratch, *options):
    paths = ["--target-path", scratch / "target", "--log-path", scratch / "logs"]
    command = [Path(sys.executable).with_name("dbt"), "seed", "--no-partial-parse", *options, *paths]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def query(warehouse, sql):
    with duckdb.connect(warehouse) as db:
        return db.sql(sql).fetchall()


def commit_all(root):
    git(root, "add", "-A")
    git(root, "commit", "-qm", "all")


def tree(root):
    return git(root, "rev-parse", "HEAD^{tree}")


def test_a_fleet_is_migrated_cloned_seeded_checked_and_rolled_back_without_harm(tmp_path):
    work, clones, live, seeded = (
        tmp_path / name for name in ("work", "clones", "live.duckdb", "seeded.duckdb")
    )
    rows = fleet.generate()
    rows = [row for row in rows if row.repo in sorted({row.repo for row in rows})[:5]]
    fleet.write_old_fleet(rows, work)
    # One repo has a table of its own under the seed's name. In the other, the seed must gain a column.
    dbt_project(make_repo(work / "live", None, {"load.yml": NIGHTLY}), live)
    dbt_project(
        make_repo(
            work / "seeded", HEADER + "old,5 * * * *\n", {"old.yml": DISPATCHABLE, "load.yml": BY_EVENT}
        ),
        seeded,
    )
    write(make_repo(work / "ignoring", None, {"load.yml": BY_EVENT}) / ".gitignore", "*.csv\n")
    with duckdb.connect(live) as db:
        db.sql("create schema github_actions; create table github_actions.workflows as select 'kept' as name")
    with duckdb.connect(seeded) as db:
        db.sql(
            "create schema github_actions;"
            "create table github_actions.workflows (workflow_name text, workflow_schedule text)"
        )
    names = [folder.name for folder in work.iterdir() if folder.is_dir()]
    for name in names:
        git(work / name, "init")
        commit_all(work / name)
    before = {name: tree(work / name) for name in names}

    assert fsc(work, "migrate", ".", "--tasks", "tasks.csv", "--write").returncode == 0
    for name in names:
        commit_all(work / name) if git(work / name, "status", "--porcelain") else before.pop(name)
        git(tmp_path, "clone", work / name, clones / name)
    write(clones / "fsc.toml", (work / "fsc.toml").read_text())

    checked = fsc(clones, "check")
    assert (checked.returncode, "cron" in checked.stdout) == (0, False)
    assert f"{len({(row.repo, row.workflow) for row in rows}) + 4} schedules in 8 files" in checked.stdout
    for name in ("live", "seeded"):
        dbt_seed(clones / name, tmp_path)
    assert query(live, "from github_actions.workflows") == [("kept",)]
    assert query(seeded, "select inputs from github_actions.workflows order by 1") == [
        ("fsc_schedule=true",),
        (None,),
    ]

    with WatchedRig(tmp_path, env={"START_GHA_TASKS": "false"}) as rig:
        rig.config = replace(rig.config, repos=load_config(clones / "fsc.toml").repos)
        rig.reload()
        rig.flip(on=True)
        rig.flip(on=False, note="rolled back")
        for name in before:
            git(clones / name, "revert", "--no-edit", "HEAD")
        rig.reload()
        rig.run_for(minutes=2, every=30)

        assert (rig.open_incidents(), rig.report().problems, rig.dispatches()) == ([], [], [])
    assert {name: tree(clones / name) for name in before} == before
    dbt_seed(clones / "seeded", tmp_path, "--full-refresh", "--select", "github_actions__workflows")
    assert query(seeded, "select workflow_name from github_actions.workflows") == [("old",)]


@pytest.mark.parametrize("paused", [True, False])
def test_a_csv_that_is_gone_is_an_incident_unless_its_repo_is_paused(tmp_path, paused):
    with WatchedRig(tmp_path) as rig:
        rig.schedule("a,0 0 * * *", "b,0 0 * * *")
        rig.flip("*" if paused else "*/a", on=False)
        (rig.config.repos[0].path / SEED).unlink()
        rig.reload()
        rig.run_for(seconds=30)

        assert len(rig.open_incidents()) == (0 if paused else 1)


@pytest.mark.parametrize(
    "rules",
    [
        {".gitignore": "*.csv"},
        {".gitignore": "*\n!*/\n!*.yml\n!.gitignore"},
        {".gitignore": ".github/*\n!.github/workflows/\n*.csv"},
        {".gitignore": ".*\r\n*.csv\r\n"},
        {".github/.gitignore": "*.csv"},
        {".git/info/exclude": "*.csv"},
    ],
    ids=str,
)
def test_git_comes_to_see_the_csv_and_nothing_else_that_it_ignored(tmp_path, rules):
    git(make_repo(tmp_path, None, {"load.yml": NIGHTLY}), "init")
    for path, text in rules.items():
        write(tmp_path / path, text)
    git(tmp_path, "add", "--force", ".")
    write(tmp_path / ".github/customers.csv", "private")

    migrate(tmp_path)

    git(tmp_path, "add", "-A")
    assert git(tmp_path, "ls-files", "*.csv").split() == [NEW_CSV]


@pytest.mark.parametrize(
    ("seeds", "expected"),
    [
        ("", "seeds:\n  shop:\n    github_actions__workflows:\n      +full_refresh: true\n"),
        (
            "seeds: # ours\n    shop:\n        +schema: a\n\nvars: {}\n",
            "seeds: # ours\n    shop:\n        +schema: a\n        github_actions__workflows:\n"
            "          +full_refresh: true\n\nvars: {}\n",
        ),
        ("seeds: {a: b}\n", "seeds: {shop: {github_actions__workflows: {+full_refresh: true}}, a: b}\n"),
        ("seeds: {shop: {github_actions__workflows: {+full_refresh: True}}}\n", None),
    ],
)
def test_a_seed_that_gains_a_column_is_rebuilt(tmp_path, seeds, expected):
    project = write(make_repo(tmp_path, HEADER, {"load.yml": BY_EVENT}) / "dbt_project.yml", PROJECT + seeds)

    migrate(tmp_path)

    assert project.read_text() == PROJECT + (expected or seeds)


@pytest.mark.parametrize(
    ("project", "workflow"),
    [(PROJECT, NIGHTLY), ("name: shop", BY_EVENT)],
    ids=["no new column", "not a seed"],
)
def test_otherwise_the_dbt_project_is_not_touched(tmp_path, project, workflow):
    file = write(make_repo(tmp_path, HEADER, {"load.yml": workflow}) / "dbt_project.yml", project)

    assert (migrate(tmp_path), file.read_text()) == ("", project)


def test_a_seed_that_must_never_be_rebuilt_gains_no_column(tmp_path):
    never = "seeds: {shop: {github_actions__workflows: {+full_refresh: false}}}"
    write(make_repo(tmp_path, HEADER, {"load.yml": BY_EVENT}) / "dbt_project.yml", PROJECT + never)
    before = snapshot(tmp_path)

    assert "could not be made to rebuild it" in migrate(tmp_path)
    assert snapshot(tmp_path) == before


def test_every_file_that_git_keeps_is_searched_for_what_creates_the_tasks(tmp_path):
    call = "dbt run-operation fsc_utils.create_gha_tasks"
    files = {
        "Makefile": f"tasks:\n\t{call}",
        "dbt_project.yml": "name: a\n\non-run-end: ['{{ create_gha_tasks() }}']",
        "macros/deploy.sql": "{% macro deploy() %}\n{{ create_gha_tasks() }}{% endmacro %}",
        "macros/own.sql": "{% macro create_gha_tasks() %}{% endmacro %}",
        "bin/old.sh": f"# {call}",
        "logs/dbt.log": call,
        "dbt_packages/a/Makefile": call,
        ".gitignore": "logs",
    }
    git(make_repo(root := tmp_path / "models", None, {"load.yml": DISPATCHABLE}), "init")
    for path, text in files.items():
        write(root / path, text)

    said = migrate(root, export(tmp_path, task()))

    places = [line.partition(": ")[0].removeprefix(f"{root}/") for line in said.splitlines()]
    assert places == ["Makefile:2", "dbt_project.yml:3", "macros/deploy.sql:2"]
