import json
import os
import subprocess
import sys

import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.dbt.lint import check_dbt
from fsc_orchestration.dbt.manifest.cache import load_index
from fsc_orchestration.dbt.runner.prepare import prepare_project
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.errors import UserError
from tests.dbt.manifests import configure, write_files
from tests.dbt.package_host import TOKEN, git_repo, package, serve_packages
from tests.dbt.projects import write_project


def prepare(config, force=False):
    steps = []
    prepare_project(Project(config, config.repos[0]), force, steps.append)
    return steps


def test_every_kind_of_package_installs_and_the_token_shows_nowhere(tmp_path):
    public = git_repo(tmp_path / "host/public", package("public"))
    nested = git_repo(tmp_path / "host/nested", package("nested", "dbt/"))
    git_repo(tmp_path / "host/private", package("private"))
    write_files(tmp_path / "near", package("near"))
    with serve_packages(tmp_path / "host") as host:
        packages = f"""\
packages:
  - {{package: acme/hub, version: 1.0.0}}
  - {{git: "{public.as_uri()}", revision: main}}
  - {{git: "{nested.as_uri()}", revision: main, subdirectory: dbt}}
  - {{git: "http://{{{{ env_var('DEPLOY') }}}}@{host}/private", revision: main}}
  - {{local: ../near}}
"""
        write_project(tmp_path / "repo", {"packages.yml": packages})
        env = {"DBT_PACKAGE_HUB_URL": f"http://{host}/", "DEPLOY": TOKEN}
        config = configure(tmp_path, ["repo"], **env)

        assert prepare(config) == ["installing packages", "parsing", "ready, with 5 assets"]
        assert prepare(config) == ["unchanged"]
        kept = [
            file for folder in ("repo", ".fsc") for file in (tmp_path / folder).rglob("*") if file.is_file()
        ]
        assert [file for file in kept if TOKEN.encode() in file.read_bytes()] == []

        with pytest.raises(UserError, match="`dbt deps` failed in acme/repo") as refused:
            prepare(configure(tmp_path, ["repo"], **env | {"DEPLOY": "an-expired-one"}), force=True)

    assert "an-expired-one" not in str(refused.value)
    assert len(list((tmp_path / "repo/dbt_packages").glob("*/dbt_project.yml"))) == 5
    write_files(tmp_path / "near", {"models/more.sql": "select 2"})
    assert prepare(config) == ["parsing", "ready, with 6 assets"]


def test_a_manifest_goes_stale_with_its_models_and_outlives_a_failed_parse(tmp_path):
    models = tmp_path / "repo/models"
    files = {
        "a.sql": "select 1\n",
        "b.sql": "select 1\r\n",
        "off.sql": "{{ config(enabled=false) }} select 1",
    }
    write_project(tmp_path / "repo", {})
    write_files(models, files)
    config = configure(tmp_path, ["repo"], 'dbt_target = "dev"')
    prepare(config)
    manifest = tmp_path / "repo/target/manifest.json"
    prepared = manifest.read_bytes()
    os.utime(manifest, (1, 1))

    def complaints():
        return [problem.what.partition(" is stale: ")[2] for problem in check_dbt(config, {})]

    assert load_index(config, config.repos[0]).nodes[0].key == ("scratchpad", "main", "a")
    assert complaints() == []
    (models / "a.sql").unlink()
    assert complaints() == ["models/a.sql is gone."]
    write_files(models, {"new.sql": "select 1"})
    assert complaints() == ["models/new.sql is new."]
    write_files(models, {"a.sql": "select * from {{ ref('nowhere') }}"})
    assert complaints() == ["models/a.sql has changed."]

    with pytest.raises(UserError, match="nowhere"):
        prepare(config)
    assert manifest.read_bytes() == prepared
    assert [file.name for file in manifest.parent.iterdir()] == ["manifest.json"]
    assert list(config.home.rglob("target-*")) == []


def test_the_command_goes_on_past_a_failure_with_each_repos_own_dbt(tmp_path):
    for name in ("bad", "good"):
        write_project(tmp_path / name, {"models/a.sql": "select 1"})
    write_files(tmp_path, {"bin/old-dbt": "#!/bin/sh\necho 'No licence left.'; exit 2"})
    (tmp_path / "bin/old-dbt").chmod(0o755)
    (tmp_path / "fsc.toml").write_text(
        '[[repo]]\nname = "acme/bad"\npath = "bad"\ndbt_executable = "bin/old-dbt"\n'
        '[[repo]]\nname = "acme/good"\npath = "good"\n[[repo]]\nname = "acme/remote"\n'
    )

    def fsc(*words):
        program = [sys.executable, "-c", "from fsc_orchestration.cli.main import main; main()"]
        return subprocess.run([*program, *words], cwd=tmp_path, capture_output=True, text=True)

    done = fsc("prepare")

    assert done.returncode == 1
    assert "No licence left." in done.stderr
    assert "[2/2] acme/good: ready" in done.stdout
    assert "model.good.a" in json.loads((tmp_path / "good/target/manifest.json").read_bytes())["nodes"]
    assert fsc("prepare", "good").stdout == "[1/1] acme/good: unchanged\n"
    assert 'is called "goof"' in fsc("prepare", "goof").stderr


def test_repos_that_read_one_variable_each_get_their_own_value(tmp_path):
    for name in ("shop", "yard"):
        write_project(
            tmp_path / name / "transform", {"models/a.sql": "select 1"}, "{{ env_var('DB') }}.duckdb"
        )
    (tmp_path / "yard/transform/profiles.yml").rename(tmp_path / "yard/profiles.yml")
    (tmp_path / "fsc.toml").write_text(
        '[[repo]]\nname = "acme/shop"\npath = "shop"\nenv = { DB = "shop" }\n'
        '[[repo]]\nname = "acme/yard"\npath = "yard"\nenv = { DB = "${YARD_DB}" }\n'
    )
    env = os.environ | {"DB": "neither"}
    config = load_config(tmp_path / "fsc.toml", env | {"YARD_DB": "yard"})

    for repo in config.repos:
        prepare_project(Project(config, repo))

    assert [load_index(config, repo).nodes[0].key[0] for repo in config.repos] == ["shop", "yard"]
    assert (tmp_path / "yard/transform/target/manifest.json").exists()
    with pytest.raises(UserError, match="needs YARD_DB set"):
        prepare_project(Project(load_config(config.file, env), config.repos[1]))
