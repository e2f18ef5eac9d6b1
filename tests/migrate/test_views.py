import json

import pytest

from tests.migrate.migrating import snapshot
from tests.schedules.repos import fsc, write

MACROS = ["tasks", "task_history", "task_schedule", "task_performance", "task_current_status"]
CONFIG = "{{ config(\r\n    materialized = 'view'\r\n) }}\r\n\r\n"
PACKAGES = "packages:\n  - git: ../utils.git # pinned\n    revision: v1\n"
MOVE = ("migrate", ".", "--owner", "acme", "--write", "--views", "../orchestration.git#v2")


@pytest.fixture
def repo(tmp_path):
    root = tmp_path / "models"
    write(root / "dbt_project.yml", "name: shop\nvars:\n  days: 3\n")
    write(root / "packages.yml", PACKAGES)
    for macro in MACROS:
        write(root / f"models/gha/{macro}.sql", f"{CONFIG}{{{{ fsc_utils.gha_{macro}_view() }}}}")
    return root


def test_the_change_is_offered_once_and_not_made_unasked(repo):
    before = snapshot(repo)

    [problem] = json.loads(fsc(repo, "migrate", ".", "--write", "--json").stdout)["problems"]

    assert "--views" in problem["fix"]
    assert snapshot(repo) == before


def test_on_request_the_prefix_changes_and_the_package_is_installed(repo):
    fsc(repo, *MOVE)

    for macro in MACROS:
        expected = f"{CONFIG}{{{{ fsc_views.gha_{macro}_view() }}}}"
        assert (repo / f"models/gha/{macro}.sql").read_bytes() == expected.encode()
    assert (repo / "packages.yml").read_text() == PACKAGES + (
        '  - git: "../orchestration.git"\n    subdirectory: "dbt_project/fsc_views"\n    revision: "v2"\n'
    )
    assert (repo / "dbt_project.yml").read_text().endswith("  days: 3\n  fsc_repo: acme/models\n")
    assert fsc(repo, *MOVE).stdout == "Nothing to change.\n"


def test_no_model_changes_unless_the_package_can_be_installed(repo):
    write(repo / "packages.yml", "packages: [{local: utils}]")
    before = snapshot(repo)

    assert "views are left alone" in fsc(repo, *MOVE).stdout
    assert snapshot(repo) == before


@pytest.mark.parametrize(
    ("place", "words"), [("../a.git", "a tag"), ("https://s3cret@git.example/a#v1", "no token")]
)
def test_a_place_without_a_revision_or_with_a_token_is_refused(repo, place, words):
    result = fsc(repo, "migrate", ".", "--views", place)

    assert (result.returncode, words in result.stderr, "s3cret" in result.stderr) == (1, True, False)
