"""A request as an endpoint sees it, and the replies that it can give."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlencode

from fsc_orchestration.demo.github.model import Repo

JSON = "application/json; charset=utf-8"


@dataclass(slots=True)
class Reply:
    """What to send after `delay` seconds. With `drop`, hang up instead. Header names are lower case."""

    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    delay: float = 0.0
    drop: bool = False


@dataclass(frozen=True, slots=True)
class Site:
    origin: str
    prefix: str

    @property
    def api(self) -> str:
        return self.origin + self.prefix


@dataclass(slots=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    site: Site
    now: datetime
    # Filled in once the token has been checked.
    actor: str = ""
    may_write: bool = False


class Refusal(Exception):
    """Ends a request with one of GitHub's error replies."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        self.reply = json_reply({"message": message, "status": str(status)}, status)
        self.reply.headers.update(headers or {})


def not_found() -> Refusal:
    return Refusal(404, "Not Found")


def json_reply(payload: object, status: int = 200) -> Reply:
    return Reply(status, {"content-type": JSON}, json.dumps(payload).encode())


def moved(request: Request, repo: Repo, rest: str) -> Reply:
    query = f"?{urlencode(request.query)}" if request.query else ""
    url = f"{request.site.api}/repositories/{repo.id}{rest}{query}"
    reply = json_reply({"message": "Moved Permanently", "url": url}, 301 if request.method == "GET" else 307)
    reply.headers["location"] = url
    return reply
