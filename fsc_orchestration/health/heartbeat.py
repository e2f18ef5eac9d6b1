"""Pinging an outside dead man's switch, which raises the alarm when the pings stop."""

import logging
from concurrent.futures import Executor, Future
from datetime import datetime, timedelta

import requests

from fsc_orchestration.config import Config
from fsc_orchestration.github.standing import LONG_AGO
from fsc_orchestration.health.sinks import hide_urls_from_logs

EVERY = timedelta(seconds=30)
_TIMEOUT_SECONDS = 10

_log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, config: Config, pool: Executor) -> None:
        self._url, self._pool = config.variable("FSC_HEARTBEAT_URL"), pool
        self._last = LONG_AGO
        self._pinging: Future[None] | None = None

    def ping(self, now: datetime) -> None:
        if self._url and abs(now - self._last) >= EVERY and (self._pinging is None or self._pinging.done()):
            self._last, self._pinging = now, self._pool.submit(_ping, self._url)


def _ping(url: str) -> None:
    hide_urls_from_logs()
    try:
        with requests.get(url, timeout=_TIMEOUT_SECONDS, stream=True) as response:
            response.raise_for_status()
    except requests.RequestException as error:
        # The error's own text quotes the URL.
        _log.warning("FSC_HEARTBEAT_URL did not take a ping (%s).", type(error).__name__)
