"""The image's install and commands, as two roles behind the nginx that we ship, with secrets in files."""

import json
import os
import subprocess
from base64 import b64encode

import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from fsc_orchestration.testing.github import Outcome, serve
from tests.deploy.files import DEPLOY, PASSWORD, PROXY_ADDRESS, Image, nginx, replaced
from tests.health.webhook import Webhook
from tests.product.harness import CSV, PATIENCE, Product, eventually, fake_github, selector

TOKEN = "a-token-from-a-file"
USERS = ("first", "second", "zoë")
ROWS = "workflow_name,workflow_schedule\nlong,0 0 29 2 *\n"
_LOG = """subscription($id: ID!) { pipelineRunLogs(runId: $id) {
    ... on PipelineRunLogsSubscriptionSuccess { messages { ... on MessageEvent { message } } } } }"""
_START = "mutation($it: ScheduleSelector!) { startSchedule(scheduleSelector: $it) { __typename } }"


def login(user):
    """Each request also claims to be somebody else."""
    secret = b64encode(f"{user}:{PASSWORD}".encode()).decode()
    return {"Authorization": f"Basic {secret}", "X-Forwarded-User": "forged"}


def health(role):
    try:
        return requests.get(f"http://127.0.0.1:{role.port}/healthz").json()
    except requests.ConnectionError:
        return {"ok": False, "problems": []}


@pytest.fixture
def image(tmp_path):
    image = Image(tmp_path)
    image.build()
    (etc := tmp_path / "etc/fsc").joinpath(CSV).parent.mkdir(parents=True)
    (etc / CSV).write_text(ROWS)
    changes = {"172.29.71.2": PROXY_ADDRESS, "[[repo]]": '[[repo]]\npath = "."'}
    (etc / "fsc.toml").write_text(replaced((DEPLOY / "fsc.toml").read_text(), changes))
    return image


def test_two_roles_behind_nginx(tmp_path, image):
    github = fake_github({"long": Outcome(duration=9000)})
    github.users[TOKEN] = "holder-of-the-token"
    with serve(github) as api_url, Webhook() as hook:
        env = image.env | {"GITHUB_TOKEN": ""}
        for name, secret in {"GITHUB_TOKEN": TOKEN, "FSC_ALERT_URLS": hook.url}.items():
            (tmp_path / name).write_text(f"{secret}\n")
            env[f"{name}_FILE"] = str(tmp_path / name)
        ui, scheduler = (Product(tmp_path, api_url, executable=image.bin / "fsc", **env) for _ in range(2))

        def is_healthy(role):
            probe = image.command("HEALTHCHECK", role.port)
            return (
                subprocess.run(probe, capture_output=True, env={**os.environ, "no_proxy": "*"}).returncode
                == 0
            )

        with nginx(tmp_path / "nginx", ui.port, USERS) as address:
            ui.url, ui.headers = f"http://{address}", login("first")
            try:
                ui.spawn(*image.command("CMD", ui.port), "--role", "ui")
                eventually(lambda: health(ui)["ok"])
                assert "The scheduler" in requests.get(f"{ui.url}/fsc/", headers=ui.headers).text

                scheduler.spawn(*image.command("CMD", scheduler.port), "--role", "scheduler")
                eventually(lambda: health(scheduler)["ok"] and "scheduler" in ui.loaded_locations())
                assert is_healthy(scheduler)
                assert requests.get(f"{scheduler.url}/graphql").status_code == 404

                only_the_proxy_lets_people_in(ui, address)
                run_id = each_act_has_its_author(ui, github)
                a_runs_log_comes_over_a_websocket(address, run_id)

                scheduler.process_of("daemon").kill()
                eventually(lambda: "The daemon failed" in str(health(scheduler)))
                assert (is_healthy(scheduler), is_healthy(ui)) == (False, True)
                eventually(lambda: "The daemon ended, and was restarted" in hook.titles)
            finally:
                survivors = ui.stop() + scheduler.stop()
                print(*(role.log.read_text() for role in (ui, scheduler) if role.log.exists()))

    assert survivors == []
    assert [run.actor for run in github.runs()] == ["holder-of-the-token"]
    for role in (ui, scheduler):
        records = [json.loads(line) for line in role.log.read_text().splitlines()]
        assert "Stopping, on SIGINT." in [record["message"] for record in records]
        assert TOKEN not in str(records)


def only_the_proxy_lets_people_in(ui, address):
    assert requests.get(f"{ui.url}/fsc/").status_code == 401
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://{address}/graphql", proxy=None).close()
    if PROXY_ADDRESS != "127.0.0.1":
        claims = {"X-Forwarded-User": "forged", "X-Forwarded-For": PROXY_ADDRESS}
        assert requests.get(f"http://127.0.0.1:{ui.port}/fsc/", headers=claims).status_code == 403


def each_act_has_its_author(ui, github):
    def board():
        return requests.get(f"{ui.url}/fsc/repos/acme/models/long", headers=ui.headers).text

    run_id = ui.launch("models__long")
    ui.stop_schedule("models__long")
    eventually(lambda: "Started by first (in Dagster)" in board() and github.runs())
    eventually(lambda: "Paused by first (in Dagster)" in str(ui.ticks_of("models__long")))

    ui.headers = login("second")
    assert ui.terminate(run_id) == "TerminateRunSuccess"
    ui.graphql(_START, it=selector(scheduleName="models__long"))
    eventually(lambda: "Cancelled by second (in Dagster)" in board())
    eventually(lambda: "Resumed by second (in Dagster)" in str(ui.ticks_of("models__long")))
    assert ui.dagster_runs(runIds=[run_id])[0]["tags"]["user"] == "first"

    headers = login("zoë") | {"Origin": ui.url}
    assert requests.post(f"{ui.url}/fsc/pause", {"name": "long", "count": 1}, headers=headers).ok
    eventually(lambda: "Paused by zoë at" in str(ui.ticks_of("models__long")))
    return run_id


def a_runs_log_comes_over_a_websocket(address, run_id):
    options = {"origin": f"http://{address}", "additional_headers": login("first"), "proxy": None}
    with connect(f"ws://{address}/graphql", subprotocols=["graphql-ws"], **options) as websocket:
        payload = {"query": _LOG, "variables": {"id": run_id}}
        websocket.send(json.dumps({"type": "start", "id": "1", "payload": payload}))
        assert "second asked to terminate this run." in websocket.recv(PATIENCE)
