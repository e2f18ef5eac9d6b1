"""The board on a loopback port, over the ledger and the clock of a rig."""

import re
import socket
from contextlib import contextmanager
from threading import Thread

import requests
import uvicorn
from markupsafe import Markup
from msgspec.structs import replace

from fsc_orchestration.board.app import Board
from fsc_orchestration.board.service import Service
from fsc_orchestration.ledger import models, node_results
from fsc_orchestration.ledger.models import Builder, Model
from fsc_orchestration.ledger.node_results import NodeResult, Status
from fsc_orchestration.serve.ui_guard import UiGuard
from tests.simulation.rig import REPO


@contextmanager
def serving(service, port=0, **options):
    """Give the address of the first screen."""
    app = UiGuard(Board(service, **options), hosts=(), listening_on="127.0.0.1")
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/fsc/"
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def board_of(rig, **options):
    service = Service(lambda: (rig.config, rig.ledger), rig.wall_clock, lambda _: rig.scheduler.github)
    return serving(service, **options)


def read(url, status=200, **options):
    """Give a page's text without its markup, as one line."""
    reply = requests.get(url, **options)
    assert reply.status_code == status, reply.text
    return Markup(reply.text).striptags()


def headline(url):
    return Markup(re.search("<h1>(.*?)</h1>", requests.get(url).text)[1]).unescape()


def add_tables(rig, workflow, *names, failed=None):
    """Record a chain of models that a workflow has just built, but for the one that `failed`."""
    now, relations = rig.clock(), [f"analytics.main.{name}" for name in names]
    chain = [Model(r, REPO, names[n], "model", tuple(relations[:n][-1:])) for n, r in enumerate(relations)]
    built = [
        NodeResult(repo=REPO, relation=relation, status=Status.BUILT, finished_at=now, last_built_at=now)
        for relation in relations
    ]
    if failed:
        place = names.index(failed)
        built[place] = replace(built[place], status=Status.FAILED, message="Division by zero")
    with rig.ledger.write() as db:
        models.save(db, chain, ())
        models.save_builder(db, Builder(repo=REPO, workflow=workflow, work="", builds=tuple(relations)))
        node_results.save(db, built)
    rig.run_for(seconds=5)


def refresh(page):
    """Move the page's installed clock on to its next refresh, and wait until that is over."""
    page.clock.run_for(10_000)
    page.evaluate("async () => { while (isRefreshing) await fetch('/fsc/static/icon.svg').catch(() => {}) }")
