"""Where the UI is: its settings, and the addresses of the board's pages."""

import re
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import force_setattr

BOARD = "/fsc"
HAS_BOARD = "FSC_HAS_BOARD"
"""The variable that tells a code server that the board shares the address of Dagster's UI."""
_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", re.ASCII)
_UI_URL = re.compile(rf"(?P<origin>https?://(?P<host>{_HOST.pattern}))(/fsc)?/?", re.ASCII)


class UiSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    hosts: tuple[str, ...] = ()
    """Further addresses at which people open the UI, such as a proxy's."""
    url: str | None = None
    """Where alerts send people. Its host counts as one of `hosts`."""
    user_header: str | None = None
    """The header in which a proxy names the user."""

    def __post_init__(self) -> None:
        if self.url is not None:
            if not (found := _UI_URL.fullmatch(self.url)):
                raise ValueError('url is a scheme and a host with no path, as in "https://fsc.example.com"')
            force_setattr(self, "url", found["origin"])
            force_setattr(self, "hosts", (*self.hosts, found["host"]))
        if not all(map(_HOST.fullmatch, self.hosts)):
            raise ValueError('each of hosts is a name with an optional port, as in "fsc.example.com:8443"')


def board_path(repo: str | None = None, workflow: str | None = None) -> str:
    """Return the path of a workflow's page, a repo's, or the first screen."""
    if not repo:
        return f"{BOARD}/"
    return f"{BOARD}/repos/{quote(f'{repo}/{workflow}' if workflow else repo)}"
