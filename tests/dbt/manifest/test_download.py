"""Manifests that repos publish on GitHub, read through PyGithub from a loopback server."""

import os
from datetime import timedelta
from functools import cache, partial

import pytest
import requests

from fsc_orchestration.config import load_config
from fsc_orchestration.dbt.lint import check_dbt
from fsc_orchestration.dbt.manifest.cache import load_indexes, manifest_stamp
from fsc_orchestration.dbt.manifest.download import CHECK_EVERY, ERROR_AFTER, MAX_DOWNLOAD_BYTES, Downloader
from fsc_orchestration.github.client import connect
from fsc_orchestration.testing.github import FakeGitHub, Fault, serve
from fsc_orchestration.times import utc_now
from tests.dbt.manifests import manifest, model

REPO, FILE = "acme/shop", "docs/manifest.json"
ON_BRANCH = f'{{ branch = "docs", file = "{FILE}" }}'
IN_ARTIFACT = '{ artifact = "dbt" }'


class Rig:
    def __init__(self, folder):
        self.folder, self.now = folder, utc_now()
        self.github = FakeGitHub(lambda: self.now)
        self.github.add_repo(REPO)
        for workflow in ("docs.yml", "ci.yml"):
            self.github.add_workflow(REPO, workflow)

    def configure(self, setting, token="a-token"):
        (self.folder / "fsc.toml").write_text(f'[[repo]]\nname = "{REPO}"\nmanifest = {setting}')
        env = {"GITHUB_API_URL": self.api_url, "GITHUB_TOKEN": token}
        self.config = load_config(self.folder / "fsc.toml", env)
        self.downloader = Downloader(self.config, cache(partial(connect, self.config)))

    def push(self, content):
        self.github.put_file(REPO, FILE, content, branch="docs")

    def upload(self, name, workflow="docs.yml", ref="main", files=None, **options):
        self.now += timedelta(seconds=1)
        run = self.github.start_run(REPO, workflow, ref=ref)
        self.github.upload_artifact(run, "dbt", files or {"manifest.json": manifest(model(name))}, **options)

    def tick(self, after=CHECK_EVERY):
        """Return the models in the graph afterwards."""
        self.now += after
        self.downloader.download_due(self.now, wait_seconds=60)
        return self.models()

    def models(self):
        return [node.name for index in load_indexes(self.config).by_repo.values() for node in index.nodes]

    def problems(self):
        return [(problem.severity, f"{problem.what} {problem.fix}") for problem in check_dbt(self.config, {})]

    def downloads(self):
        return sum("/blobs/" in each.path or each.path.endswith("/zip") for each in self.github.requests)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    with serve(rig.github) as rig.api_url:
        yield rig


def test_a_file_over_the_contents_limit_is_downloaded_once_and_then_checked_for_free(rig):
    rig.push(manifest(model("orders", raw_code="x" * 2_000_000)))
    rig.configure(ON_BRANCH)

    assert (rig.models(), rig.github.requests) == ([], [])
    assert "has not been downloaded yet" in rig.problems()[0][1]
    assert rig.tick() == ["orders"]
    spent, stamp = rig.github.counted_requests, manifest_stamp(rig.config, rig.config.repos[0])
    assert rig.tick() == rig.tick(after=CHECK_EVERY - timedelta(seconds=1)) == ["orders"]
    assert [each.status for each in rig.github.requests[spent:]] == [304]
    assert manifest_stamp(rig.config, rig.config.repos[0]) == stamp

    rig.configure(ON_BRANCH)  # A restart.
    assert (rig.tick(), rig.downloads()) == (["orders"], 1)
    rig.push(manifest(model("refunds")))
    assert (rig.tick(), rig.problems()) == (["refunds"], [])


@pytest.mark.parametrize(
    ("content", "expected", "downloads"),
    [
        pytest.param(b'{"metadata": ', "is cut short", 2, id="truncated"),
        pytest.param(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS", 2, id="a pointer"),
        pytest.param(MAX_DOWNLOAD_BYTES + 1, "larger than the 50 MB", 1, id="too large to ask for"),
        pytest.param(None, "was not found", 1, id="deleted"),
    ],
)
def test_a_bad_push_is_an_error_and_the_last_good_manifest_stays(rig, content, expected, downloads):
    rig.push(manifest(model("orders")))
    rig.configure(ON_BRANCH)
    rig.tick()
    rig.push(bytes(content or 0))
    if content is None:
        rig.github.repos_by_name[REPO].branch_files["docs"].clear()

    assert rig.tick() == rig.tick() == ["orders"]
    [(severity, message)] = rig.problems()
    assert (severity, rig.downloads()) == ("error", downloads)
    assert expected in message
    assert 'of acme/shop on the branch "docs"' in message
    assert "The graph shows the last good one" in message
    assert len(load_indexes(rig.config).problems) == 1  # So the graph shows it in red.

    rig.github.inject(Fault.UNAVAILABLE, on="read")
    rig.tick()
    assert rig.problems()[0][0] == "error"
    rig.push(manifest(model("orders")))
    assert (rig.tick(), rig.problems()) == (["orders"], [])


def test_an_outage_is_a_warning_until_it_has_lasted(rig):
    rig.push(manifest(model("orders")))
    rig.configure(ON_BRANCH)
    rig.github.inject(Fault.UNAVAILABLE, on="read", times=None)

    def severities_after(span):
        rig.tick(span)
        return [severity for severity, message in rig.problems() if "503" in message]

    assert severities_after(CHECK_EVERY) == severities_after(ERROR_AFTER - CHECK_EVERY) == ["warning"]
    assert severities_after(CHECK_EVERY) == ["error"]
    rig.github.clear_faults()
    assert (rig.tick(), rig.problems()) == (["orders"], [])


def test_beside_a_good_copy_only_an_error_reloads_the_graph(rig):
    rig.push(manifest(model("orders")))
    rig.configure(ON_BRANCH)

    def stamp():
        rig.tick()
        return manifest_stamp(rig.config, rig.config.repos[0])

    good = stamp()
    rig.github.inject(Fault.UNAVAILABLE, on="read")
    assert (stamp(), [severity for severity, _ in rig.problems()]) == (good, ["warning"])
    rig.push(b"{")
    assert good != stamp() == stamp()


@pytest.mark.parametrize(("minutes", "warnings"), [(59, 0), (61, 1)])
def test_a_copy_that_nothing_keeps_current_gets_a_warning(rig, minutes, warnings):
    rig.push(manifest(model("orders")))
    rig.configure(ON_BRANCH)
    rig.tick()
    then = (utc_now() - timedelta(minutes=minutes)).timestamp()
    os.utime(rig.downloader.manifests[0].check_path, (then, then))

    assert sum("fsc_dbt_downloads is on" in message for _, message in rig.problems()) == warnings


def test_a_failure_is_retried_each_minute_at_first_and_then_every_five(rig):
    rig.configure(ON_BRANCH)
    rig.github.inject(Fault.UNAVAILABLE, on="read", times=None)
    start = rig.now

    for _ in range(15):
        rig.tick(after=timedelta(minutes=1))

    assert [(each.at - start).seconds // 60 for each in rig.github.requests] == [1, 2, 3, 4, 5, 10, 15]


def test_a_tick_does_not_wait_for_a_slow_github(rig):
    rig.configure(ON_BRANCH)
    rig.github.inject(Fault.HANG_BEFORE, on="read")

    for _ in range(3):
        rig.downloader.download_due(rig.now, wait_seconds=0.1)

    assert len(rig.github.requests) <= 1
    assert "has not been downloaded yet" in rig.problems()[0][1]


def test_the_end_of_the_rate_limit_is_left_to_dispatches(rig):
    rig.push(manifest(model("orders")))
    rig.github.hourly_limit = 2
    rig.configure(ON_BRANCH)
    rig.tick()

    assert (rig.tick(), len(rig.github.requests)) == (["orders"], 2)
    assert "kept for dispatches" in rig.problems()[0][1]


def test_without_a_token_the_problem_says_so(rig):
    rig.configure(ON_BRANCH, token="")

    assert rig.tick() == []
    assert "GITHUB_TOKEN" in rig.problems()[0][1]


def test_each_project_of_a_repo_can_publish_its_own(rig):
    for name in ("finance", "sales"):
        rig.github.put_file(REPO, f"{name}.json", manifest(model(name)))
    rig.configure('[{ file = "finance.json", project = "dbt/finance" }, { file = "sales.json" }]')
    rig.tick()

    files = [node.file for node in load_indexes(rig.config).by_repo[REPO].nodes]
    assert files == ["dbt/finance/models/finance.sql", "models/sales.sql"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        pytest.param(IN_ARTIFACT, "of_ci", id="any workflow"),
        pytest.param('{ artifact = "dbt", workflow = "docs.yml" }', "latest", id="one workflow"),
        pytest.param('{ artifact = "dbt", branch = "feature" }', "of_a_branch", id="another branch"),
    ],
)
def test_the_latest_artifact_of_the_branch_counts_and_a_forks_never(rig, setting, expected):
    rig.upload("older")
    rig.upload("latest")
    rig.upload("of_ci", workflow="ci.yml")
    for _ in range(100):  # They fill the first page.
        rig.upload("of_a_branch", ref="feature")
    rig.upload("of_a_fork", from_fork=True)
    rig.configure(setting)

    # The stand-in refuses a download that carries the token.
    assert (rig.tick(), rig.problems()) == ([expected], [])
    spent = rig.github.counted_requests
    assert (rig.tick(), rig.github.counted_requests) == ([expected], spent)


TWO = {"a/target/manifest.json": manifest(model("a")), "b/target/manifest.json": manifest(model("b"))}


@pytest.mark.parametrize(
    ("upload", "expected"),
    [
        pytest.param(
            {"files": TWO}, "named with `file`. The artifact holds a/target/manifest.json, b/", id="two"
        ),
        pytest.param({"files": {"catalog.json": b"{}"}}, "The artifact holds catalog.json", id="none"),
        pytest.param({"days": 0}, "has expired", id="expired"),
        pytest.param({"ref": "feature"}, "No recent run on main", id="not on the branch"),
    ],
)
def test_an_artifact_without_one_manifest_is_an_error(rig, upload, expected):
    rig.upload("orders", **upload)
    rig.configure(IN_ARTIFACT)

    assert rig.tick() == []
    [(severity, message)] = rig.problems()
    assert severity == "error"
    assert expected in message


def test_a_small_zip_of_a_huge_manifest_is_refused(rig):
    rig.upload("", files={"manifest.json": bytes(MAX_DOWNLOAD_BYTES + 1)})
    rig.configure(IN_ARTIFACT)
    rig.tick()

    assert "larger than the 50 MB" in rig.problems()[0][1]


def test_a_named_file_is_taken_from_the_artifact_and_outlives_its_expiry(rig):
    rig.upload("", files=TWO, days=1)
    rig.configure('{ artifact = "dbt", file = "./b/target/manifest.json" }')

    assert rig.tick() == rig.tick(after=timedelta(days=2)) == ["b"]
    assert rig.problems() == []


def test_the_stand_in_keeps_to_githubs_rules_for_downloads(rig):
    rig.push(os.urandom(1024 * 1024 + 1))
    rig.upload("orders", days=1)
    [artifact] = rig.github.repos_by_name[REPO].artifacts
    token = {"Authorization": "Bearer a-token"}

    def ask(path):
        return requests.get(f"{rig.api_url}/repos/{REPO}/{path}", headers=token, allow_redirects=False)

    assert ask(f"contents/{FILE}?ref=docs").json()["content"] == ""
    link = ask(f"actions/artifacts/{artifact}/zip").headers["location"]
    assert (requests.get(link).status_code, requests.get(link, headers=token).status_code) == (200, 401)
    rig.now += timedelta(seconds=62)
    assert requests.get(link).status_code == 403
    rig.now += timedelta(days=1)
    assert ask(f"actions/artifacts/{artifact}/zip").status_code == 410
