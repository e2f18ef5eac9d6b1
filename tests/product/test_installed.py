"""The product as users install it, run from a folder that is not the checkout."""

import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests

from tests.health.webhook import Webhook
from tests.product.harness import Product, eventually

CHECKOUT = Path(__file__).parents[2]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


def install(source, folder):
    """Into a new environment that borrows our dependencies, but cannot see the checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = [folder / "bin/python", "-m", "pip", "install", "--ignore-installed", *OFFLINE]
    subprocess.run([*pip, source], check=True, cwd=folder)
    (folder / "bin/dbt").symlink_to(Path(sysconfig.get_path("scripts")) / "dbt")
    return folder / "bin/fsc", packages


def files_in(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return tmp_path / "elsewhere"


def test_the_wheels_demo_runs_fails_alerts_and_recovers(tmp_path, elsewhere):
    subprocess.run([sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", tmp_path, CHECKOUT], check=True)
    fsc, packages = install(next(tmp_path.glob("*.whl")), tmp_path / "venv")
    installed = files_in(packages)

    with (
        Webhook() as hook,
        Product(elsewhere, executable=fsc, FSC_ALERT_URLS=hook.url).running() as demo,
    ):
        about_privacy = lambda: [m for m in hook.received if "dbt_run_privacy" in m["title"]]  # noqa: E731
        states = lambda: {  # noqa: E731
            model["name"]: model["state"]
            for model in json.loads(demo.fsc("models", "--json", check=False).stdout)["models"]
        }
        eventually(about_privacy)
        eventually(lambda: states().get("token_reach") == "out of date")
        link = next(slot["run_url"] for slot in demo.history("dbt_run_privacy") if slot["state"] == "failed")
        wrong, right, file = re.search(r"change (\w+) to (\w+) in (.*)", demo.log.read_text()).groups()
        Path(file).write_text(Path(file).read_text().replace(wrong, right))
        demo.fsc("run", "dbt_run_privacy")
        eventually(lambda: len(about_privacy()) > 1 and states()["token_reach"] == "ok")

        alert, recovery = about_privacy()
        assert (alert["type"], recovery["type"]) == ("failure", "success")
        assert "token_recipients" in alert["message"]
        assert "Binder Error" in alert["message"]
        assert {"SUCCESS", "FAILURE"} <= {run["status"] for run in demo.dagster_runs()}
        assert "all is well" in demo.fsc("check").stdout
        assert "The scheduler is alive." in requests.get(f"{demo.url}/fsc/").text
        assert requests.get(f"{demo.url}/fsc/static/board.css").ok
        assert demo.stop() == []
    assert "this is the demo" in demo.log.read_text()
    with Product(elsewhere, executable=fsc).running():
        assert "Binder Error" in requests.get(link).text
    assert files_in(packages) == installed


def test_an_install_from_git_starts_the_demo(tmp_path, elsewhere):
    fsc, packages = install(f"git+file://{CHECKOUT}", tmp_path / "venv")
    installed = files_in(packages)

    with Product(elsewhere, executable=fsc).running() as demo:
        assert "analytics__dbt_run_privacy" in demo.schedules()
    assert files_in(packages) == installed
