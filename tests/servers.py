"""Throwaway PostgreSQL and Redis servers on loopback, and a proxy whose connections can go silent."""

import os
import select
import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from secrets import choice
from tempfile import TemporaryDirectory
from threading import Event, Thread
from urllib.parse import urlsplit

import psycopg2
import pytest

_STARTS_WITHIN_SECONDS = 60
_PORTS = range(15_000, 32_000)


def free_port():
    """From below the range of outgoing connections, one of which could take it before its server starts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", choice(_PORTS))) as listener:
            return listener.getsockname()[1]


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._port = programs, folder, free_port()
        self._numbers = count(1)
        self.url = self._url("postgres")
        # PostgreSQL refuses to run as root.
        self._owner = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._owner:
            shutil.chown(folder, **self._owner)
        initdb = [programs / "initdb", "-D", "data", "-U", "fsc", "-A", "trust", "-E", "UTF8", "--locale=C"]
        subprocess.run([*initdb, "--no-sync"], cwd=folder, check=True, capture_output=True, **self._owner)

    def new_database(self):
        """Create an empty database and give its URL."""
        name = f"test_{next(self._numbers)}"
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self):
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            f"port={self._port}",
        ]
        command = [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        self._process = start_server(command, self._folder, lambda: psycopg2.connect(self.url), **self._owner)

    def stop(self):
        """Cut every connection and roll back what was open."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _url(self, database):
        return f"postgresql://fsc@127.0.0.1:{self._port}/{database}"


@contextmanager
def postgres():
    """Give a server with `url`, `new_database()`, `stop()`, `start()` and `restart()`."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        pytest.skip("PostgreSQL is not installed: apt-get install postgresql, or brew install postgresql")
    with TemporaryDirectory(prefix="fsc-postgres-") as folder:
        server = Postgres(Path(initdb).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Proxy:
    """Forwards TCP to the server of a URL. Its own `url` is that one, by way of the proxy."""

    def __init__(self, url, delay=0):
        """`delay` is the seconds that it adds to each round trip."""
        self._target, self._delay = urlsplit(url).port, delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._target}/", f":{self._listener.getsockname()[1]}/")
        self._silenced, self._closed = Event(), Event()

    def __enter__(self):
        self._accepting = Thread(target=self._accept, daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._accepting.join()
        self._listener.close()

    def go_silent(self):
        """Forward nothing more on the open connections, and close neither end. New ones work."""
        silenced, self._silenced = self._silenced, Event()
        silenced.set()

    def _accept(self):
        while not self._closed.is_set():
            if select.select([self._listener], [], [], 0.1)[0]:
                client, _ = self._listener.accept()
                Thread(target=self._forward, args=(client, self._silenced), daemon=True).start()

    def _forward(self, client, silenced):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other_end = {client: server, server: client}
            while not self._closed.is_set():
                for end in select.select(list(other_end), [], [], 1)[0]:
                    if silenced.is_set():
                        self._closed.wait()
                    if not (data := end.recv(65_536)):
                        return
                    time.sleep(self._delay if end is client else 0)
                    other_end[end].sendall(data)


class Redis:
    def __init__(self, port):
        self.url = f"redis://127.0.0.1:{port}/0"


@contextmanager
def redis():
    """Give a server with `url`."""
    if not shutil.which("redis-server"):
        pytest.skip("Redis is not installed: apt-get install redis-server, or brew install redis")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with TemporaryDirectory(prefix="fsc-redis-") as folder:
        process = start_server(command, Path(folder), lambda: socket.create_connection(("127.0.0.1", port)))
        try:
            yield Redis(port)
        finally:
            process.terminate()
            process.wait()


def start_server(command, folder, connect, **options):
    log = folder / "server.log"
    with log.open("a") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options)
    deadline = time.monotonic() + _STARTS_WITHIN_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, psycopg2.OperationalError):
            connect().close()
            return process
        time.sleep(0.05)
    process.kill()
    process.wait()
    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
