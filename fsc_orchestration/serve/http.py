"""The port that every role listens on: /healthz for probes and, behind the guard, its UI if it has one."""

from collections.abc import Callable

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.links import HEALTH_PATH, UiSettings
from fsc_orchestration.serve.logs import LOG_FORMAT
from fsc_orchestration.serve.ui_guard import UiGuard

_NO_UI = PlainTextResponse(f"This role has no UI, only {HEALTH_PATH}.\n", 404)
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"dated": {"format": LOG_FORMAT}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "dated"}},
    "loggers": {"uvicorn": {"handlers": ["console"], "propagate": False}},
}


class Probe:
    """Answers /healthz for anybody, so what it says names no host, repo or error."""

    def __init__(
        self,
        ledger: Callable[[], Ledger],
        more_problems: Callable[[], list[str]] = list,
        ui: ASGIApp = _NO_UI,
    ) -> None:
        self._ledger, self._more_problems, self._ui = ledger, more_problems, ui

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._ui
        if scope["type"] == "http" and scope["path"] == HEALTH_PATH:
            problems = await run_in_threadpool(self._problems)
            body = {"ok": not problems, "problems": problems}
            app = JSONResponse(body, 503 if problems else 200, {"Cache-Control": "no-store"})
        await app(scope, receive, send)

    def _problems(self) -> list[str]:
        try:
            with self._ledger().read() as db:
                system_state.heartbeats(db)
        except UserError:
            return ["The ledger cannot be read.", *self._more_problems()]
        return self._more_problems()


def guarded(ui: ASGIApp, settings: UiSettings, host: str) -> ASGIApp:
    # Inside the guard, which must see who really connected, and not who X-Forwarded-For says.
    with_scheme: ASGIApp = ProxyHeadersMiddleware(ui, trusted_hosts="*")  # type: ignore[arg-type, assignment]
    return UiGuard(with_scheme, hosts=settings.hosts, listening_on=host, proxies=settings.proxy_networks)


def listen(app: Probe, host: str, port: int) -> None:
    uvicorn.run(
        app,
        host=host,
        port=port,
        log_config=_LOGGING,
        log_level="warning",
        lifespan="off",
        proxy_headers=False,
    )
