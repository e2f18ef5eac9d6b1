"""Who may listen where, who may connect, and what a probe is told. No test here opens a socket."""

import asyncio
import json
import os
import time
from functools import partial

import pytest
from starlette.responses import PlainTextResponse

from fsc_orchestration.cli.board import board
from fsc_orchestration.cli.serve import refuse_open_ui, serve
from fsc_orchestration.config import Config, load_config
from fsc_orchestration.defs.ticks import TICKS_FOLDER_VARIABLE, idle_stages, note_tick
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.system_checks import QUIET_AFTER
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.links import UiSettings
from fsc_orchestration.serve.http import Probe, guarded

BY_NETWORK = UiSettings(user_header="X-User", proxies=("10.0.0.0/24", "fd00::5"))


def get(app, path, peer="127.0.0.1"):
    """Give the status and the body."""
    headers = [(b"host", b"localhost"), (b"x-forwarded-for", b"10.0.0.5")]
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}
    sent = []

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope | {"client": (peer, 1)}, None, send))
    return sent[0]["status"], sent[1]["body"]


@pytest.mark.parametrize(
    ("settings", "peer", "status"),
    [
        (BY_NETWORK, "10.0.0.5", 200),
        (BY_NETWORK, "fd00::5", 200),
        (BY_NETWORK, "10.0.1.5", 403),
        (BY_NETWORK, "127.0.0.1", 403),
        (UiSettings(user_header="X-User"), "127.0.0.1", 200),
        (UiSettings(user_header="X-User"), "10.0.0.5", 403),
        (UiSettings(), "10.0.0.5", 200),
    ],
)
def test_with_a_proxy_nobody_else_reaches_the_ui_but_anybody_may_probe(tmp_path, settings, peer, status):
    app = Probe(lambda: Ledger(tmp_path / "db"), ui=guarded(PlainTextResponse(""), settings, "127.0.0.1"))

    assert (get(app, "/", peer)[0], get(app, "/healthz", peer)[0]) == (status, 200)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "10.0.0.7", "devbox"])
def test_beyond_loopback_a_ui_needs_a_proxy_or_to_be_read_only(tmp_path, host):
    config = partial(Config, tmp_path / "fsc.toml", tmp_path)
    with pytest.raises(UserError, match="proxies under"):
        refuse_open_ui(config(ui=UiSettings(hosts=("fsc.example.com",))), host, read_only=False)

    refuse_open_ui(config(), host, read_only=True)
    refuse_open_ui(config(ui=BY_NETWORK), host, read_only=False)
    for loopback in ("localhost", "127.0.0.1", "::1"):
        refuse_open_ui(config(), loopback, read_only=False)


@pytest.mark.parametrize("command", [serve, board])
def test_both_commands_refuse(tmp_path, monkeypatch, command):
    (tmp_path / "fsc.toml").touch()
    monkeypatch.chdir(tmp_path)

    with pytest.raises(UserError, match="proxies under"):
        command(host="0.0.0.0", port=-1)  # A port that could not be opened even if they did not.


@pytest.mark.parametrize(
    "line", ['proxies = ["proxy"]', 'proxies = ["10.0.0.5/8"]', 'user_header = "X User"']
)
def test_a_proxy_setting_that_could_never_work_is_an_error(tmp_path, line):
    (tmp_path / "fsc.toml").write_text(f"[ui]\n{line}")

    with pytest.raises(UserError, match="as in"):
        load_config(tmp_path / "fsc.toml", {})


def test_the_probe_is_red_without_its_ledger_and_does_not_say_where_that_is(tmp_path):
    (tmp_path / "db").write_text("Not a database. " * 100)

    status, body = get(Probe(lambda: Ledger(tmp_path / "db")), "/healthz")

    assert (status, json.loads(body)) == (503, {"ok": False, "problems": ["The ledger cannot be read."]})


def test_a_stage_is_idle_before_its_first_tick_after_a_failed_one_and_when_quiet(tmp_path, monkeypatch):
    monkeypatch.setenv(TICKS_FOLDER_VARIABLE, str(tmp_path))
    assert idle_stages(tmp_path) == list(QUIET_AFTER)
    for stage in QUIET_AFTER:
        note_tick(stage, worked=True)
    assert idle_stages(tmp_path) == []

    note_tick("dispatch", worked=False)
    for stage, age in {"follow": 125, "health": 60}.items():
        os.utime(tmp_path / f"{stage}.tick", (time.time() - age,) * 2)
    assert idle_stages(tmp_path) == ["dispatch", "follow"]
