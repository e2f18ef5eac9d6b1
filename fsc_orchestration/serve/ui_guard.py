"""The UI has no login and can dispatch, so we keep out other sites' pages, and whoever skips the proxy."""

from collections.abc import Collection
from ipaddress import IPv4Network, IPv6Network, ip_address

from graphql import GraphQLError, OperationDefinitionNode, OperationType, parse
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_NO_FRAMING = {"X-Frame-Options": "DENY", "Content-Security-Policy": "frame-ancestors 'none'"}
_ADMIT = 'If that is your own address for this UI, add "{}" to hosts under [ui] in fsc.toml, and restart.'


class UiGuard:
    """ASGI middleware that refuses a foreign Host or Origin, a GraphQL mutation by GET, and framing.

    `hosts` are the UI's further addresses, as a browser shows them: a name, with its port if it has one.
    If there are `proxies`, it also refuses a connection from anywhere else.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        hosts: Collection[str],
        listening_on: str,
        proxies: Collection[IPv4Network | IPv6Network] = (),
    ) -> None:
        self._app, self._proxies, self._hosts = app, proxies, {_address(host) for host in hosts}
        self._names = {"localhost", listening_on.lower(), *map(_name, self._hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _NO_FRAMING.items():
                    MutableHeaders(scope=message).append(name, value)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and (why := self._refusal(HTTPConnection(scope))):
            no_sniffing = {"X-Content-Type-Options": "nosniff"}
            app = (
                PlainTextResponse(f"{why}\n", 403, no_sniffing)
                if scope["type"] == "http"
                else WebSocketClose()
            )
        await app(scope, receive, send_unframed)

    def _refusal(self, request: HTTPConnection) -> str | None:
        peer = request.client.host if request.client else ""
        if self._proxies and not (
            _is_ip_address(peer) and any(ip_address(peer) in each for each in self._proxies)
        ):
            return f"This UI answers only its proxy. If that is {peer}, add it to proxies under [ui]."
        host, origin = _address(request.headers.get("host", "")), request.headers.get("origin")
        # Another site can point a name of its own at this machine. It cannot do that with an IP address.
        if _name(host) not in self._names and not _is_ip_address(_name(host)):
            return f"This UI does not answer to the name {host}. {_ADMIT.format(host)}"
        if origin is not None and (page := _address(origin)) not in {host, *self._hosts}:
            return f"This UI takes no request from a page of {origin}. {_ADMIT.format(page)}"
        # A GET for an <img> or a link has no Origin to check.
        is_post = request.scope.get("method") == "POST"
        if not is_post and any(map(_has_mutation, request.query_params.getlist("query"))):
            return "A GraphQL mutation must be sent by POST."
        return None


def _address(origin_or_host: str) -> str:
    return origin_or_host.lower().rpartition("://")[2].removesuffix(":80").removesuffix(":443")


def _name(address: str) -> str:
    return address[1:].partition("]")[0] if address.startswith("[") else address.partition(":")[0]


def _is_ip_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _has_mutation(query: str) -> bool:
    try:
        definitions = parse(query).definitions
    except GraphQLError:
        return False
    return any(
        isinstance(each, OperationDefinitionNode) and each.operation is OperationType.MUTATION
        for each in definitions
    )
