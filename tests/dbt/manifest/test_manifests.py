import os
import subprocess
import sys

import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.dbt.lint import check_dbt
from fsc_orchestration.dbt.manifest import cache as index_module
from fsc_orchestration.dbt.manifest.cache import load_indexes
from fsc_orchestration.schedules.model import LoadedCsv, Schedule, Trigger
from tests.dbt.manifests import fleet, manifest, model, source, write_files

GOOD = manifest(model("a"))


@pytest.mark.parametrize(
    ("content", "expected", "severity"),
    [
        pytest.param(None, "is missing", "warning", id="missing"),
        pytest.param(GOOD[:-20], "is cut short", "error", id="truncated"),
        pytest.param(b"", "is cut short", "error", id="empty"),
        pytest.param(b"\xff\xfe{\x00", "is not JSON", "error", id="binary"),
        pytest.param(b"[1]", "is not a dbt manifest", "error", id="other JSON"),
        pytest.param(
            GOOD.replace(b"/manifest/", b"/catalog/"), "is not a dbt manifest", "error", id="catalog"
        ),
        pytest.param(manifest(model("b", tags=7)), "is not a dbt manifest", "error", id="a wrong field"),
        pytest.param(manifest(version=7), "has schema v7", "error", id="dbt 1.3"),
        pytest.param(manifest(version=13), "has schema v13", "error", id="from the future"),
    ],
)
def test_a_bad_manifest_costs_only_its_own_repo(tmp_path, content, expected, severity):
    indexes = load_indexes(fleet(tmp_path, good=GOOD, bad=content))

    [problem] = indexes.problems
    assert list(indexes.by_repo) == ["acme/good"]
    assert (problem.repo, problem.severity) == ("acme/bad", severity)
    assert expected in problem.what


def test_a_huge_manifest_is_refused_unread(tmp_path):
    config = fleet(tmp_path, big=b"")
    os.truncate(tmp_path / "big/target/manifest.json", index_module.MAX_MANIFEST_BYTES + 1)

    assert "is larger than" in load_indexes(config).problems[0].what


@pytest.mark.parametrize("version", [8, 9, 10, 11, 12])
def test_every_schema_from_dbt_1_4_on_is_read(tmp_path, version):
    indexes = load_indexes(fleet(tmp_path, repo=manifest(model("a"), version=version, disabled=None)))

    assert [node.key for node in indexes.by_repo["acme/repo"].nodes] == [("db", "main", "a")]


def test_repos_that_are_not_dbt_projects_have_nothing_to_report(tmp_path):
    write_files(tmp_path, {"target/manifest.json": GOOD, "plain/README": ""})
    (tmp_path / "fsc.toml").write_text('[[repo]]\nname="a/remote"\n[[repo]]\nname="a/plain"\npath="plain"')

    indexes = load_indexes(load_config(tmp_path / "fsc.toml"))

    assert (indexes.by_repo, indexes.problems) == ({}, ())


def test_a_manifest_is_parsed_once_for_each_content(tmp_path, monkeypatch):
    parsed, parse = [], index_module.index_manifest
    monkeypatch.setattr(index_module, "index_manifest", lambda *given: parsed.append(1) or parse(*given))
    config = fleet(tmp_path, repo=GOOD)

    def names_after(content):
        write_files(tmp_path, {"repo/target/manifest.json": content})
        return [node.name for node in load_indexes(config).by_repo["acme/repo"].nodes], len(parsed)

    assert names_after(GOOD) == names_after(GOOD) == (["a"], 1)
    assert names_after(manifest(model("bb"))) == (["bb"], 2)
    next(config.home.rglob("*.msgpack")).write_bytes(b"spoilt")
    assert names_after(GOOD) == (["a"], 3)


def reading(**row):
    schedule = Schedule(repo="acme/repo", workflow="w", triggers=(Trigger(cron="0 * * * *", **row),), line=4)
    return {"acme/repo": LoadedCsv(file="data/w.csv", schedules=(schedule,))}


@pytest.mark.parametrize(
    ("row", "settings", "expected"),
    [
        pytest.param({"dbt": "run | tee log"}, "", "without a shell", id="a bad command"),
        pytest.param({"dbt": "run"}, 'dbt_executable = "bin/nope"', "is not a program", id="no such dbt"),
        pytest.param({"dbt": "run", "ref": "dev"}, "", "whatever its ref says", id="a ref"),
    ],
)
def test_check_finds_a_native_row_that_cannot_run(tmp_path, row, settings, expected):
    [problem] = check_dbt(fleet(tmp_path, settings, repo=GOOD), reading(**row))

    assert str(problem).startswith("data/w.csv:4: ")
    assert expected in str(problem)


def test_check_lists_cuts_and_claims_and_bad_manifests(tmp_path):
    own = source("db.main.a")
    config = fleet(tmp_path, repo=manifest(own, model("a", own)), twin=GOOD, broken=b"{")

    problems = check_dbt(config, reading(dbt="build -s tag:core"))

    assert [(problem.repo, problem.severity) for problem in problems] == [
        ("acme/broken", "error"),
        ("acme/twin", "error"),
        ("acme/repo", "warning"),
    ]


def test_checks_and_diagnosis_import_neither_dagster_nor_dbt():
    script = (
        "import sys, fsc_orchestration.dbt.lint, fsc_orchestration.dbt.results.diagnosis;"
        "print({'dagster', 'dbt', 'dagster_dbt'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
