"""Time, threads and the network, made deterministic. Everything else in a rig is real."""

import json
from concurrent.futures import Executor, Future
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fsc_orchestration.github.model import GitHubError, NotSentError, Reply
from fsc_orchestration.github.session import TIMEOUT_SECONDS


def app_environment():
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()
    return {"GITHUB_APP_ID": "1", "GITHUB_APP_PRIVATE_KEY": pem}


class Clock:
    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += timedelta(seconds=seconds)


class WallClock:
    """The time as the scheduler's machine has it, which is `error` ahead of the truth."""

    def __init__(self, clock):
        self._clock, self.sleep, self.error = clock, clock.sleep, timedelta(0)

    def __call__(self):
        return self._clock() + self.error


class InlineExecutor(Executor):
    def submit(self, function, /, *arguments, **options):
        future = Future()
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


class MemoryTransport:
    """Hands requests straight to the stand-in. A reply's delay passes on the clock."""

    def __init__(self, stand_in, sleep):
        self._stand_in, self._sleep = stand_in, sleep
        self.connected = True

    def __call__(self, method, path, headers, body):
        if not self.connected:
            raise NotSentError("Could not connect to GitHub (ConnectionError).")
        reply = self._stand_in.handle(method, path, headers, json.dumps(body).encode() if body else b"")
        self._sleep(min(reply.delay, TIMEOUT_SECONDS))
        if reply.drop or reply.delay >= TIMEOUT_SECONDS:
            raise GitHubError("GitHub gave no answer (ConnectionError).")
        return Reply(reply.status, reply.headers, reply.body.decode())
