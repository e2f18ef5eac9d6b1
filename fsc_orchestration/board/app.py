"""The board as an ASGI app: its addresses, and the way from a request to a page."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from secrets import token_urlsafe
from threading import Lock
from urllib.parse import parse_qsl, quote, unquote, urlencode
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from fsc_orchestration.alerts.messages import HEADLINES
from fsc_orchestration.alerts.sinks import without_secrets
from fsc_orchestration.board import pages, summary, wording
from fsc_orchestration.board.actions import ACTIONS, Action, Done
from fsc_orchestration.board.service import NotFoundError, Page, Service, Visit
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.wording import attempt_url, full_reason, what_is_sent
from fsc_orchestration.links import BOARD, board_path
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import format_duration

View = Callable[[Visit], Page | Response]
Fields = ImmutableMultiDict[str, str]

_HERE = Path(__file__).parent
# GitHub takes 65,535 characters of inputs. A form has each twice, and may spend nine bytes on one.
_LARGEST_FORM = 2_000_000
_KEPT_RECEIPTS = 200
_YEAR_SECONDS = 365 * 86_400
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_PAGES: dict[str, View] = {
    "/": pages.overview,
    "/pulse": lambda _: Page("base.html", {}),
    "/schedules": pages.schedules,
    "/tables": pages.tables,
    "/pauses": pages.pauses,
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
        self._receipts: dict[str, Done] = {}
        self._acting = Lock()
        routes = [
            *(Route(path, partial(self._respond, view)) for path, view in _PAGES.items()),
            *(
                Route(f"/{verb}", partial(self._respond, partial(self._act, action)), methods=["GET", "POST"])
                for verb, action in ACTIONS.items()
            ),
            Mount("/static", StaticFiles(directory=_HERE / "static")),
            Route("/{rest:path}", partial(self._respond, _not_found)),
        ]
        self._router = Router([Mount(BOARD, routes=routes)], default=RedirectResponse(board_path()))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{BOARD}/")
        await (self._router if is_ours else self._dagster or self._router)(scope, receive, send)

    async def _respond(self, view: View, request: Request) -> Response:
        if request.method != "POST":
            return await run_in_threadpool(self._run, view, request, request.query_params)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_FORM:
                return PlainTextResponse(f"A form may have {_LARGEST_FORM:,} bytes at most.", 413)
        pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        fields = Fields([(name, value.replace("\r\n", "\n")) for name, value in pairs])
        return await run_in_threadpool(self._run, view, request, fields)

    def _act(self, action: Action, visit: Visit) -> Page | Response:
        if self._read_only:
            return Page("error.html", {"message": "This board is read-only."}, 403)
        if visit.request.method != "POST":
            return action.form(visit)
        # Each form has a receipt of its own, so one that is sent twice acts once.
        receipt = visit.field("receipt")[:100] or token_urlsafe()
        try:
            with self._acting:
                done = self._receipts[receipt] = self._receipts.get(receipt) or action.act(visit)
                if len(self._receipts) > _KEPT_RECEIPTS:
                    del self._receipts[next(iter(self._receipts))]
        except UserError as error:
            form = action.form(visit)
            return Page(form.template, form.values | {"error": str(error)}, 400)
        response = RedirectResponse(f"{done.path}?{urlencode({'done': receipt})}", 303)
        if name := visit.field("by"):
            response.set_cookie("fsc_name", quote(name), _YEAR_SECONDS, path=BOARD, httponly=True)
        return response

    def _run(self, view: View, request: Request, fields: Fields) -> Response:
        zone, visit = _zone(fields.get("zone") or unquote(request.cookies.get("fsc_zone", ""))), None
        try:
            visit = self._service.visit(request, fields, zone)
            page = view(visit)
        except LedgerError as error:
            visit, page = None, Page("error.html", {"message": str(error), "unsent": fields}, 503)
        except UserError as error:
            status = 404 if isinstance(error, NotFoundError) else 400 if visit else 503
            page = Page("error.html", {"message": str(error)}, status)
        if isinstance(page, Response):
            return page
        afterwards = BackgroundTask(self._service.catch_up_on_tables)
        return HTMLResponse(self._render(page, request, zone, visit), page.status, _HEADERS, None, afterwards)

    def _render(self, page: Page, request: Request, zone: ZoneInfo, visit: Visit | None) -> str:
        now = visit.now if visit else self._service.clock()

        def here(**changes: object) -> str:
            """This page's address, with some of its query changed."""
            query = {**request.query_params, "done": None, **changes}
            return f"?{urlencode({name: value for name, value in query.items() if value})}"

        return self._templates.get_template(page.template).render(
            page.values,
            visit=visit,
            state=visit and visit.state,
            headline=summary.headline(visit.state, visit.tables.unhealthy) if visit else summary.UNKNOWN,
            path=request.url.path.removeprefix(BOARD),
            query=request.query_params,
            here=here,
            now=now,
            zone=zone,
            local=partial(wording.local_time, now=now, zone=zone),
            # For text that came from logs, notes or inputs.
            prose=partial(without_secrets, config=visit.config) if visit else str,
            was_posted=request.method == "POST",
            done=self._receipts.get(request.query_params.get("done", "")),
            last_author=unquote(request.cookies.get("fsc_name", "")),
            can_act=not self._read_only,
            dagster_url=self._dagster_url,
        )


def _not_found(visit: Visit) -> Page:
    raise NotFoundError("The board has no page at this address.")


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return ZoneInfo("UTC")


@cache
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
        new_receipt=token_urlsafe,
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
    for name in templates.list_templates(["html"]):  # Now, so that no visitor waits for them to compile.
        templates.get_template(name)
    return templates
