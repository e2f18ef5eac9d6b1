"""Projects in subfolders, several in a repo, and dbt mesh."""

import json
import re

import pytest

from fsc_orchestration.dbt.lint import check_dbt
from fsc_orchestration.dbt.manifest.cache import load_indexes
from fsc_orchestration.dbt.manifest.layout import find_manifests, find_projects
from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.runner.commands import plan_builds
from fsc_orchestration.schedules.model import LoadedCsv, Schedule, Trigger
from tests.dbt.manifests import configure, data_test, fleet, manifest, model, write_files


def repo_with(tmp_path, projects, settings="", files=None):
    described = {f"{folder}/dbt_project.yml": "name: own\nprofile: own\n" for folder in projects}
    write_files(tmp_path / "repo", described | (files or {}))
    return configure(tmp_path, ["repo"], settings)


def of_project(name, *nodes):
    content = json.loads(manifest(*nodes))
    content["metadata"]["project_name"] = name
    return json.dumps(content).encode()


@pytest.mark.parametrize(
    ("projects", "files", "expected"),
    [
        pytest.param([".", "vendor/kit"], {}, [""], id="at the root"),
        pytest.param(["dbt", "dbt/dbt_packages/kit", "dbt/demo"], {}, ["dbt"], id="in a subfolder"),
        pytest.param(["dbt/sales", "dbt/finance"], {}, ["dbt/finance", "dbt/sales"], id="several"),
        pytest.param(["a/b/c/d", "e/f/g/h/i"], {}, ["a/b/c/d"], id="four folders deep"),
        pytest.param(["dbt"], {"macros/dbt_project.yml": "name: macros"}, ["dbt"], id="beside a package"),
        pytest.param([], {"dbt/dbt_project.yml": "name: own"}, ["dbt"], id="alone, without a profile"),
        pytest.param(["dbt", "env/kit"], {"env/pyvenv.cfg": ""}, ["dbt"], id="a virtual environment"),
        pytest.param(["dbt", "other/dbt"], {"other/.git": ""}, ["dbt"], id="another checkout"),
        pytest.param(
            [".cache/a", "tests/a", "node_modules/a", "{{ name }}"], {}, [], id="not the repo's own"
        ),
    ],
)
def test_projects_are_found(tmp_path, projects, files, expected):
    assert find_projects(repo_with(tmp_path, projects, files={".git/HEAD": "", **files}).repos[0]) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", {"a": "a/target/manifest.json", "b": "b/target/manifest.json"}),
        ('dbt_projects = ["./b/", "."]', {"b": "b/target/manifest.json", "": "target/manifest.json"}),
        ('dbt_projects = []\nmanifest = { artifact = "from-the-defaults" }', {}),
        ('manifest = "b/out/m.json"', {"a": "a/target/manifest.json", "b": "b/out/m.json"}),
        ('manifest = "out/m.json"\ndbt_projects = "b"', {"b": "out/m.json"}),
        ('manifest = "out/m.json"', {"": "out/m.json"}),
    ],
)
def test_settings_say_which_manifests_count(tmp_path, settings, expected):
    config = repo_with(tmp_path, ["a", "b"], settings)

    assert {each.project: each.name for each in find_manifests(config, config.repos[0])} == expected


def test_a_bad_or_misnamed_project_costs_its_neighbour_nothing(tmp_path):
    files = {"good/target/manifest.json": manifest(model("a")), "bad/target/manifest.json": "{"}
    config = repo_with(tmp_path, ["good", "bad"], 'dbt_projects = ["good", "bad", "typo"]', files)

    indexes = load_indexes(config)

    assert [node.file for node in indexes.by_repo["acme/repo"].nodes] == ["good/models/a.sql"]
    bad, typo = map(str, indexes.problems)
    assert bad.startswith("bad/target/manifest.json:1: The manifest of acme/repo (bad) is cut short")
    assert "Correct `dbt_projects`" in typo


def test_a_subfolders_manifest_goes_stale_with_its_own_files(tmp_path):
    content = of_project("own", model("a", checksum={"checksum": "0" * 64}))
    config = repo_with(tmp_path, ["dbt"], files={"dbt/target/manifest.json": content, "models/a.sql": ""})

    [problem] = check_dbt(config, {})

    assert problem.what == "The manifest of acme/repo (dbt) is stale: models/a.sql is gone."


ORDERS = model("orders", package="platform")
INJECTED = model("orders", package="platform", materialized="view", original_file_path="")
REVENUE = model("revenue", ORDERS, package="finance")


@pytest.mark.parametrize("copy", [INJECTED, ORDERS], ids=["injected by mesh", "installed as a package"])
def test_another_projects_model_stays_that_projects(tmp_path, copy):
    config = fleet(
        tmp_path, finance=of_project("finance", copy, REVENUE), platform=of_project("platform", ORDERS)
    )

    lineage = Lineage(load_indexes(config).by_repo)

    assert check_dbt(config, {}) == []
    owner, orders = lineage.built["db", "main", "orders"]
    assert (owner, orders.kind) == ("acme/platform", "table")
    assert lineage.parents(lineage.built["db", "main", "revenue"].node) == [orders.key]
    assert [repo for repo, _ in plan_builds(lineage, lineage.built, [])] == ["acme/platform", "acme/finance"]


def test_an_injected_model_of_a_repo_that_is_not_listed_is_a_source(tmp_path):
    lineage = Lineage(load_indexes(fleet(tmp_path, finance=manifest(INJECTED, REVENUE))).by_repo)

    assert (list(lineage.built), list(lineage.outside)) == (
        [("db", "main", "revenue")],
        [("db", "main", "orders")],
    )


def test_two_projects_of_a_repo_that_build_one_relation_are_both_named(tmp_path):
    files = {f"{name}/target/manifest.json": of_project(name, model("x", package=name)) for name in "ab"}

    [problem] = check_dbt(repo_with(tmp_path, "ab", files=files), {})

    assert "built by both acme/repo (a) (a/models/x.sql) and acme/repo (b)" in problem.what


def test_picked_assets_are_built_project_by_project_and_each_test_is_run_once(tmp_path):
    shared, own = data_test("unique", ORDERS), data_test("positive", ORDERS)
    files = {
        "finance/target/manifest.json": of_project("finance", ORDERS, REVENUE, shared, own),
        "platform/target/manifest.json": of_project("platform", ORDERS, shared),
    }
    lineage = Lineage(load_indexes(repo_with(tmp_path, ["finance", "platform"], files=files)).by_repo)

    builds = plan_builds(lineage, lineage.built, lineage.indexes["acme/repo"].tests)

    assert [command.words[4:] for _, command in builds] == [
        ("fqn:orders,file:orders.sql", "fqn:unique,resource_type:test", "--project-dir", "platform"),
        ("fqn:revenue,file:revenue.sql", "fqn:positive,resource_type:test", "--project-dir", "finance"),
    ]


@pytest.mark.parametrize(
    ("projects", "cell", "settings", "expected"),
    [
        (["dbt"], "build", "", None),
        (["a", "b"], "build --project-dir ./a/ && test --project-dir=b", "", None),
        ([".", "b"], "build", 'dbt_projects = [".", "b"]', None),
        (["a", "b"], "seed --project-dir a && build", "", "Add --project-dir, with one of: a, b."),
        (["a"], "build --project-dir ../other", "", '"../other" is not a dbt project of acme/repo'),
        (["a"], "build --project-dir", "", "has an empty --project-dir"),
        (["a"], "cd a && dbt build", "", "add --project-dir FOLDER"),
        (["a"], "build", 'env = { PASSWORD = "${NOT_SET}" }', "warning: .* needs NOT_SET set"),
        (["a"], "build", 'dbt_requirements = "requirements.txt"', "warning: .* Run `fsc prepare acme/repo`"),
    ],
)
def test_check_finds_a_native_rows_project(tmp_path, projects, cell, settings, expected):
    row = Schedule(repo="acme/repo", workflow="w", triggers=(Trigger(cron="0 * * * *", dbt=cell),))
    csvs = {"acme/repo": LoadedCsv(file="w.csv", schedules=(row,))}

    problems = [each for each in check_dbt(repo_with(tmp_path, projects, settings), csvs) if each.workflow]

    assert [bool(re.search(expected, str(problem))) for problem in problems] == ([True] if expected else [])
