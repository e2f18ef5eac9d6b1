"""Where the UI is: its settings, and the addresses of the board's pages."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import force_setattr

BOARD, HEALTH_PATH = "/fsc", "/healthz"
HAS_BOARD = "FSC_HAS_BOARD"
"""The variable that tells a code server that the board shares the address of Dagster's UI."""
LONGEST_AUTHOR = 100
_LOOPBACK = ("127.0.0.1", "::1")
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", re.ASCII)
_UI_URL = re.compile(rf"(?P<origin>https?://(?P<host>{_HOST.pattern}))(/fsc)?/?", re.ASCII)


class UiSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    hosts: tuple[str, ...] = ()
    """Further addresses at which people open the UI, such as a proxy's."""
    url: str | None = None
    """Where alerts send people. Its host counts as one of `hosts`."""
    user_header: str | None = None
    """The header in which a proxy names the user."""
    proxies: tuple[str, ...] = ()
    """The addresses or networks from which that proxy connects."""

    def __post_init__(self) -> None:
        if self.url is not None:
            if not (found := _UI_URL.fullmatch(self.url)):
                raise ValueError('url is a scheme and a host with no path, as in "https://fsc.example.com"')
            force_setattr(self, "url", found["origin"])
            force_setattr(self, "hosts", (*self.hosts, found["host"]))
        if not all(map(_HOST.fullmatch, self.hosts)):
            raise ValueError('each of hosts is a name with an optional port, as in "fsc.example.com:8443"')
        if self.user_header and not _HEADER_NAME.fullmatch(self.user_header):
            raise ValueError('user_header is the name of a header, as in "X-Forwarded-User"')
        try:
            self.proxy_networks  # noqa: B018
        except ValueError:
            raise ValueError(
                'each of proxies is an address or a network, as in "10.0.0.5" or "10.0.0.0/24"'
            ) from None

    @property
    def proxy_networks(self) -> list[IPv4Network | IPv6Network]:
        """The only places from which the UI takes requests. Empty: there is no proxy."""
        return [ip_network(each) for each in self.proxies or (_LOOPBACK if self.user_header else ())]

    def user_in(self, headers: Mapping[str, str]) -> str:
        """Return the person that the proxy names, if it does. The guard lets no other sender through."""
        sent = headers.get(self.user_header, "") if self.user_header else ""
        # HTTP libraries read a header as Latin-1, while proxies write a name in UTF-8.
        return " ".join(sent.encode("latin-1").decode(errors="replace").split())[:LONGEST_AUTHOR]


def board_path(repo: str | None = None, workflow: str | None = None) -> str:
    """Return the path of a workflow's page, a repo's, or the first screen."""
    if not repo:
        return f"{BOARD}/"
    return f"{BOARD}/repos/{quote(f'{repo}/{workflow}' if workflow else repo)}"
