"""The guard in front of an app that accepts everything. tests/product has it in a real browser."""

import socket
from threading import Thread

import pytest
import requests
import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from fsc_orchestration.config import load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.serve.ui_guard import UiGuard

MUTATION = "mutation { launchRun { __typename } }"


async def greet(websocket):
    await websocket.accept()
    await websocket.send_text("reached")
    await websocket.close()


@pytest.fixture(scope="module")
def address():
    page = Route("/graphql", lambda _: PlainTextResponse("reached"), methods=["GET", "POST"])
    app = Starlette(routes=[page, WebSocketRoute("/graphql", greet)])
    guarded = UiGuard(app, hosts=["FSC.example.com", "proxy.example.com:8443"], listening_on="devbox")
    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def post(address, host, origin):
    return requests.post(f"http://{address}/graphql", headers={"Host": host, "Origin": origin})


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        pytest.param("127.0.0.1:3000", None, id="a script"),
        pytest.param("127.0.0.1:3000", "http://127.0.0.1:3000", id="the UI itself"),
        pytest.param("localhost:8000", "http://localhost:8000", id="an SSH tunnel"),
        pytest.param("[::1]:3000", "http://[::1]:3000", id="IPv6"),
        pytest.param("10.1.2.3:3000", None, id="a probe by address"),
        pytest.param("devbox:3000", "http://devbox:3000", id="the name that it listens on"),
        pytest.param("fsc.example.com", "https://fsc.example.com", id="a proxy that passes Host on"),
        pytest.param("fsc.example.com:443", "https://fsc.example.com", id="a proxy that adds the port"),
        pytest.param("127.0.0.1:3000", "https://fsc.example.com", id="a proxy that rewrites Host"),
        pytest.param("proxy.example.com", "https://proxy.example.com:8443", id="a proxy that drops the port"),
    ],
)
def test_our_own_addresses_pass(address, host, origin):
    assert post(address, host, origin).text == "reached"


@pytest.mark.parametrize(
    ("host", "origin", "to_add"),
    [
        pytest.param("other.test:3000", "http://other.test:3000", "other.test:3000", id="a rebound name"),
        pytest.param("127.0.0.1.other.test", None, "127.0.0.1.other.test", id="a name like an address"),
        pytest.param("127.0.0.1:3000", "https://other.test", "other.test", id="another site"),
        pytest.param("127.0.0.1:3000", "http://127.0.0.1:8080", "127.0.0.1:8080", id="another local port"),
        pytest.param("devbox:3000", "http://devbox", "devbox", id="port 80 of the name it listens on"),
        pytest.param(
            "fsc.example.com", "https://fsc.example.com:81", "fsc.example.com:81", id="proxy's port"
        ),
        pytest.param("fsc.example.com", "https://a.fsc.example.com", "a.fsc.example.com", id="a subdomain"),
    ],
)
def test_other_addresses_are_refused_with_the_setting_that_would_admit_them(address, host, origin, to_add):
    reply = post(address, host, origin)

    assert reply.status_code == 403
    assert f'add "{to_add}" to hosts under [ui]' in reply.text


def test_a_sandboxed_page_is_refused(address):
    assert post(address, address, "null").status_code == 403


@pytest.mark.parametrize(
    ("method", "queries", "status"),
    [
        ("GET", [MUTATION], 403),
        ("HEAD", [MUTATION], 403),
        ("GET", [f"# a comment\nquery Harmless {{ version }} {MUTATION}"], 403),
        ("GET", ["{ version }", MUTATION], 403),
        ("GET", [MUTATION, "{ version }"], 403),
        ("GET", ['{ job(name: "mutation") { id } }'], 200),
        ("GET", ["words in a search box"], 200),
        ("POST", [MUTATION], 200),
    ],
)
def test_only_a_post_may_carry_a_mutation(address, method, queries, status):
    reply = requests.request(method, f"http://{address}/graphql", params={"query": queries})

    assert reply.status_code == status


def test_a_websocket_opens_only_from_our_own_page(address):
    with connect(f"ws://{address}/graphql", origin=f"http://{address}", proxy=None) as websocket:
        assert websocket.recv() == "reached"
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{address}/graphql", origin="https://other.test", proxy=None).close()


def test_no_page_may_be_framed(address):
    headers = requests.get(f"http://{address}/graphql").headers

    assert (headers["X-Frame-Options"], headers["Content-Security-Policy"]) == (
        "DENY",
        "frame-ancestors 'none'",
    )


@pytest.mark.parametrize("host", ["https://fsc.example.com", "*", "fsc.example.com/ui", ""])
def test_a_host_that_could_never_match_is_an_error(tmp_path, host):
    (tmp_path / "fsc.toml").write_text(f'[ui]\nhosts = ["{host}"]')

    with pytest.raises(UserError, match="a name with an optional port"):
        load_config(tmp_path / "fsc.toml", {})
