"""Real dbt, started ahead of its slot."""

import signal
import sys
from contextlib import closing
from datetime import datetime

import duckdb
import psutil
import pytest

from fsc_orchestration.dbt.runner import parse_and_wait
from fsc_orchestration.dbt.runner.commands import parse_commands
from fsc_orchestration.dbt.runner.project import ENVIRONMENT_LINK, Project
from fsc_orchestration.dbt.runner.run import DbtFailed, run_command
from fsc_orchestration.dbt.runner.standby import StandbyDbt
from fsc_orchestration.times import utc_now
from tests.dbt.manifests import configure, write_files
from tests.dbt.projects import write_project
from tests.dbt_package.projects import PROGRAMS
from tests.product.harness import eventually

[RUN] = parse_commands("run")


def shop(folder, files, version="newest", settings=""):
    write_project(folder / "shop", files)
    has_own = version == "oldest"
    config = configure(folder, ["shop"], 'dbt_requirements = "requirements.txt"' if has_own else settings)
    project = Project(config, config.repos[0])
    if has_own:
        if not (PROGRAMS[version] / "dbt").exists():
            pytest.skip("dbt 1.7 is not installed. Run `make oldest-dbt`.")
        (project.state / ENVIRONMENT_LINK).symlink_to(PROGRAMS[version].parent)
    return project


def standby_process():
    def find():
        running = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
        return next((each for each in running if parse_and_wait.__file__ in each.cmdline()), None)

    return eventually(find)


def wait_until_idle():
    process, used = standby_process(), []

    def is_idle():
        used.append(process.cpu_times() if process.status() == psutil.STATUS_SLEEPING else object())
        return used[-3:] == used[-1:] * 3

    eventually(is_idle)


def rows(file, query):
    with duckdb.connect(file) as db:
        return db.sql(query).fetchall()


@pytest.mark.parametrize("version", ["newest", "oldest"])
def test_it_parses_ahead_with_the_rows_target_and_vars_and_builds_when_told(tmp_path, capfd, version):
    sql = """\
{{ config(materialized='table', alias=var('name')) }}
{% if not execute %}{{ log('Parsing.', info=true) }}{% endif %}
select '{{ began() if execute }}' as began, current_query() as query"""
    unused = "name: shop\nprofile: own\nseeds: {shop: {gone: {+enabled: true}}}"
    macro = "{% macro began() %}{{ run_started_at }}{% endmacro %}"
    files = {"models/orders.sql": sql, "macros/began.sql": macro, "dbt_project.yml": unused}
    project = shop(tmp_path, files, version)
    [command] = parse_commands("run -s orders -t dev --vars '{name: sales}'")

    with closing(StandbyDbt(project, command)) as standby:
        wait_until_idle()
        assert list(project.folder.glob("*.duckdb")) == []
        with project.packages_turn(to_install=True):  # It keeps no install waiting.
            told_at = utc_now()
        [result] = run_command(project, command, standby)

    assert (result.key, result.status) == (("scratchpad", "main", "sales"), "built")
    [(began, query)] = rows(project.folder / "scratchpad.duckdb", "from sales")
    assert datetime.fromisoformat(began) >= told_at
    assert '"node_id": "model.shop.orders"' in query
    printed = capfd.readouterr().out
    assert "Parsing." not in printed
    assert "do not apply to any resources" in printed
    assert list(project.state.glob("target-*")) == []


# A template has no connection while dbt parses, but a plugin or an adapter can open one.
_PLUGIN = """\
from dbt.adapters.factory import get_adapter_by_type
from dbt.plugins.manager import PluginNodes, dbt_hook, dbtPlugin

class Asker(dbtPlugin):
    @dbt_hook
    def get_nodes(self):
        adapter = get_adapter_by_type("duckdb")
        with adapter.connection_named("asker"):
            adapter.execute("create or replace table asked as select 1")
        return PluginNodes()

plugins = [Asker]
"""


def test_a_parse_that_needs_the_warehouse_is_left_until_then(tmp_path):
    files = {"models/orders.sql": "select 1 as id", "plugins/dbt_asker.py": _PLUGIN}
    project = shop(tmp_path, files, settings='env = { PYTHONPATH = "plugins" }')

    with closing(StandbyDbt(project, RUN)) as standby:
        wait_until_idle()
        assert list(project.folder.glob("*.duckdb")) == []
        list(run_command(project, RUN, standby))

    assert rows(project.folder / "shop.duckdb", "from orders, asked") == [(1, 1)]


def test_a_parse_that_reads_the_clock_is_done_again(tmp_path):
    sql = "{{ config(alias='at_' ~ (run_started_at.timestamp() * 1000) | int) }} select 1 as id"
    project = shop(tmp_path, {"models/orders.sql": sql})

    with closing(StandbyDbt(project, RUN)) as standby:
        wait_until_idle()
        told_at = utc_now()
        [result] = run_command(project, RUN, standby)

    assert int(result.key[-1].removeprefix("at_")) >= int(told_at.timestamp() * 1000)


@pytest.mark.parametrize(
    ("cell", "sql", "expected"),
    [
        pytest.param("run", "from {{ ref('gone') }}", "'gone' which was not found", id="an error"),
        pytest.param(
            "--warn-error run",
            "{{ exceptions.warn('Beware.') if not execute }} select 1",
            "Beware.",
            id="a warning that the row forbids",
        ),
    ],
)
def test_what_fails_a_parse_fails_the_command(tmp_path, cell, sql, expected):
    project, [command] = shop(tmp_path, {"models/orders.sql": sql}), parse_commands(cell)

    with closing(StandbyDbt(project, command)) as standby, pytest.raises(DbtFailed, match=expected):
        list(run_command(project, command, standby))


def test_an_edit_after_the_parse_is_built(tmp_path):
    project = shop(tmp_path, {"models/orders.sql": "select 1 as id"})

    with closing(StandbyDbt(project, RUN)) as standby:
        wait_until_idle()
        write_files(project.folder, {"models/orders.sql": "select 2 as id"})
        list(run_command(project, RUN, standby))

    assert rows(project.folder / "shop.duckdb", "from orders") == [(2,)]


@pytest.mark.parametrize(
    ("file", "fits"),
    [
        ("shop/models/orders.sql", False),
        ("shop/macros/new.sql", False),
        ("shop/profiles.yml", False),
        ("shop/dbt_packages/utils/macros/new.sql", False),
        ("shared/new.sql", False),
        (".env", False),
        ("shop/shop.duckdb", True),
        ("shop/target/manifest.json", True),
    ],
)
def test_it_no_longer_fits_once_a_file_that_dbt_reads_has_changed(tmp_path, file, fits):
    settings = "name: shop\nprofile: own\nmodel-paths: [models, ../shared]"
    project = shop(tmp_path, {"models/orders.sql": "select 1", "dbt_project.yml": settings})

    with closing(StandbyDbt(project, RUN)) as standby:
        write_files(tmp_path, {file: "# Changed."})

        assert standby.fits(project, RUN) is fits


@pytest.mark.parametrize("settings", ['dbt_target = "dev"', 'env = { ROLE = "other" }'])
def test_it_no_longer_fits_once_the_repos_settings_have_changed(tmp_path, settings):
    project = shop(tmp_path, {})

    with closing(StandbyDbt(project, RUN)) as standby:
        config = configure(tmp_path, ["shop"], settings)

        assert not standby.fits(Project(config, config.repos[0]), RUN)


def test_an_interrupt_during_the_parse_builds_nothing(tmp_path):
    slow = "import pathlib, time\npathlib.Path('parsing').touch()\ntime.sleep(600)"
    project = shop(tmp_path, {"plugins/dbt_slow.py": slow}, settings='env = { PYTHONPATH = "plugins" }')

    with closing(StandbyDbt(project, RUN)) as standby, standby.released() as (_, process):
        eventually((project.folder / "parsing").exists, seconds=120)
        process.send_signal(signal.SIGINT)

        assert process.wait() == -signal.SIGINT


def test_a_dbt_that_cannot_be_imported_is_started_as_a_program(tmp_path):
    project = shop(tmp_path, {}, settings='dbt_requirements = "requirements.txt"')
    programs = {"python": f'exec {sys.executable} -S "$@"', "dbt": 'echo "$@" > started'}
    folder = project.state / ENVIRONMENT_LINK / "bin"
    for name, script in programs.items():
        write_files(folder, {name: f"#!/bin/sh\n{script}\n"})
        (folder / name).chmod(0o755)

    with closing(StandbyDbt(project, RUN)) as standby:
        wait_until_idle()
        assert not (project.folder / "started").exists()
        list(run_command(project, RUN, standby))

    assert (project.folder / "started").read_text() == "run\n"
