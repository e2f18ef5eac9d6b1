"""The compose file and the unit, as their own tools read them."""

import json
import os
import shutil
import subprocess

import pytest

from fsc_orchestration.config import load_config
from tests.deploy.files import CHECKOUT, DEPLOY, Image, program, replaced
from tests.product.harness import SCRIPTS


def compose(**env):
    command = [program("docker-compose", "run `make docker-compose`"), "--env-file", os.devnull]
    return subprocess.run(
        [*command, "config", "--format", "json"], cwd=DEPLOY, env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services():
    done = compose(START_GHA_TASKS="true")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_only_the_proxy_is_published_and_trusted(services):
    published = {name: [port["host_ip"] for port in each.get("ports", [])] for name, each in services.items()}

    assert published == {"proxy": ["127.0.0.1"], "fsc": [], "db": []}
    address = services["proxy"]["networks"]["front"]["ipv4_address"]
    assert load_config(DEPLOY / "fsc.toml", {}).ui.proxies == (address,)


def test_each_service_is_given_the_files_that_it_names(services):
    for service in services.values():
        named = {value for name, value in service.get("environment", {}).items() if name.endswith("_FILE")}
        assert named <= {secret["target"] for secret in service["secrets"]}
        assert all(os.path.lexists(each["source"]) for each in service["volumes"] if each["type"] == "bind")


def test_compose_does_not_guess_whether_schedules_are_on():
    assert "Write START_GHA_TASKS=true or false" in compose().stderr


def test_the_image_has_our_python_and_may_copy_what_it_copies(tmp_path):
    image = Image(tmp_path)
    allowed = {
        line[1:] for line in (DEPLOY / "Dockerfile.dockerignore").read_text().split() if line[0] == "!"
    }

    assert image.steps("FROM") == [f"python:{(CHECKOUT / '.python-version').read_text().strip()}-slim"]
    assert {name for step in image.steps("COPY") for name in step.split()[:-1]} == allowed


@pytest.mark.parametrize(("changes", "is_sound"), [({}, True), ({"KillMode": "KilMode"}, False)])
def test_systemd_has_nothing_to_say_about_the_unit(tmp_path, changes, is_sound):
    analyze = program("systemd-analyze", "apt-get install systemd")
    unit = shutil.copy(DEPLOY / "fsc.service", tmp_path / "fsc.service")
    unit.write_text(replaced(unit.read_text(), {"/opt/fsc/bin": SCRIPTS, **changes}))

    done = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)

    assert (done.returncode == 0 and "fsc.service" not in done.stderr) == is_sound, done.stderr
