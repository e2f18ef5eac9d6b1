"""The board as an ASGI app: its addresses, and the way from a request to a page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlencode
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from fsc_orchestration.alerts.messages import HEADLINES
from fsc_orchestration.alerts.sinks import without_secrets
from fsc_orchestration.board import pages, summary, wording
from fsc_orchestration.board.service import NotFoundError, Page, Service, Visit
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.wording import attempt_url, full_reason, what_is_sent
from fsc_orchestration.links import BOARD, board_path
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import format_duration

View = Callable[[Visit], Page]

_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_PAGES: dict[str, View] = {
    "/": pages.overview,
    "/schedules": pages.schedules,
    "/tables": pages.tables,
    "/day": pages.day,
    "/repos/{owner}/{repo}": pages.repo,
    "/repos/{owner}/{repo}/{workflow}": pages.workflow,
}


class Board:
    """Serves /fsc/, and hands every other address to `dagster`.

    `dagster_url` is where Dagster's UI is, for links, when it is not served here.
    """

    def __init__(
        self,
        service: Service,
        *,
        read_only: bool = False,
        dagster: ASGIApp | None = None,
        dagster_url: str | None = None,
    ) -> None:
        self._service, self._read_only, self._dagster = service, read_only, dagster
        self._dagster_url = "" if dagster else dagster_url and dagster_url.rstrip("/")
        self._templates = _templates()
        routes = [
            *(Route(path, partial(self._respond, view)) for path, view in _PAGES.items()),
            Mount("/static", StaticFiles(directory=_HERE / "static")),
            Route("/{rest:path}", partial(self._respond, _not_found)),
        ]
        self._router = Router([Mount(BOARD, routes=routes)], default=RedirectResponse(board_path()))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{BOARD}/")
        await (self._router if is_ours else self._dagster or self._router)(scope, receive, send)

    async def _respond(self, view: View, request: Request) -> Response:
        return await run_in_threadpool(self._run, view, request, request.query_params)

    def _run(self, view: View, request: Request, fields: ImmutableMultiDict[str, str]) -> Response:
        zone, visit = _zone(fields.get("zone") or unquote(request.cookies.get("fsc_zone", ""))), None
        try:
            visit = self._service.visit(request, fields, zone)
            page = view(visit)
        except LedgerError as error:
            visit, page = None, Page("error.html", {"message": str(error)}, 503)
        except UserError as error:
            status = 404 if isinstance(error, NotFoundError) else 400 if visit else 503
            page = Page("error.html", {"message": str(error)}, status)
        afterwards = BackgroundTask(self._service.catch_up_on_tables)
        return HTMLResponse(self._render(page, request, zone, visit), page.status, _HEADERS, None, afterwards)

    def _render(self, page: Page, request: Request, zone: ZoneInfo, visit: Visit | None) -> str:
        now = visit.now if visit else self._service.clock()

        def here(**changes: object) -> str:
            """This page's address, with some of its query changed."""
            query = {**request.query_params, **changes}
            return f"?{urlencode({name: value for name, value in query.items() if value})}"

        return self._templates.get_template(page.template).render(
            page.values,
            visit=visit,
            state=visit and visit.state,
            headline=summary.headline(visit.state, visit.tables.unhealthy)
            if visit
            else summary.Headline("warn", "Health is unknown"),
            path=request.url.path.removeprefix(BOARD),
            query=request.query_params,
            here=here,
            now=now,
            zone=zone,
            local=partial(wording.local_time, now=now, zone=zone),
            # For text that came from logs, notes or inputs.
            prose=partial(without_secrets, config=visit.config) if visit else str,
            can_act=not self._read_only,
            dagster_url=self._dagster_url,
        )


def _not_found(visit: Visit) -> Page:
    raise NotFoundError("The board has no page at this address.")


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo("UTC")


def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        BOARD=BOARD,
        HEADLINES=HEADLINES,
        HEALTH_TONES=wording.HEALTH_TONES,
        SLOT_TONES=wording.SLOT_TONES,
        TABLE_TONES=wording.TABLE_TONES,
        # Browsers keep static files, so an upgrade has to change their address.
        STATIC_VERSION=int(max(file.stat().st_mtime for file in (_HERE / "static").iterdir())),
        attempt_url=attempt_url,
        board_path=board_path,
    )
    templates.filters.update(
        count_of=count_of,
        duration=format_duration,
        full_reason=full_reason,
        in_words=wording.trigger_in_words,
        listed=listed,
        number="{:,}".format,
        rough=wording.rough,
        shorten=shorten,
        what_is_sent=what_is_sent,
        with_code=wording.with_code,
    )
    for name in templates.list_templates():  # Now, so that no visitor waits for them to compile.
        templates.get_template(name)
    return templates
