"""Where alerts go: routes, the Apprise URLs behind them, and what each kind of service needs."""

import hashlib
import logging
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from fsc_orchestration.alerts.messages import Message, cut
from fsc_orchestration.config import Config
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.text import URL_SCHEME, defused, hide_secrets, split_urls, without_terminal_codes

DEFAULT_ROUTE = "FSC_ALERT_URLS"

_TONES = {
    Event.OPENED: "failure",
    Event.REMINDER: "failure",
    Event.RECOVERED: "success",
    Event.NOTICE: "info",
    Event.LAPSED: "success",
}
# Apprise's names for the plugins that need more than it does for them.
_OPSGENIE, _JIRA, _TEAMS = "NotifyOpsgenie", "NotifyJira", "NotifyWorkflows"
# Teams takes a request of 28 KB, where Apprise says 1,000 characters. JSON's escapes can triple a text.
_LONGEST_FOR_TEAMS = 8_000
# Apprise wraps a title in markup of its own when it joins it to the body.
_TITLE_MARKUP_BYTES = 16


@dataclass(frozen=True)
class Sink:
    url: str = field(repr=False)
    label: str = field(compare=False)
    """Tells people which URL is meant, without showing it."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:8]

    @property
    def is_understood(self) -> bool:
        return _plugin(self.url) is not None

    @property
    def keeps_incidents(self) -> bool:
        """Whether it is a pager, which opens and closes each incident under a key."""
        return _key_parameter(_plugin(self.url)) is not None


def route_for(config: Config, repo: str | None, owner: str | None) -> str:
    """Name the variable whose URLs hear of an incident: its owner's, else its repo's, else the default."""
    routes = {name.casefold(): variable for name, variable in config.alerts.routes.items()}
    names = (owner, repo, repo and repo.partition("/")[2])
    variables = (routes.get(name.casefold()) for name in names if name)
    return next((variable for variable in variables if variable and config.variable(variable)), DEFAULT_ROUTE)


def sinks_of(config: Config, route: str) -> list[Sink]:
    """A route that has lost its URLs falls back on the default one."""
    variable = route if config.variable(route) else DEFAULT_ROUTE
    urls = split_urls(config.variable(variable) or "")
    return [Sink(url, f"URL {n} of {variable}{_service(url)}") for n, url in enumerate(urls, 1)]


def all_sinks(config: Config) -> list[Sink]:
    routes = (DEFAULT_ROUTE, *config.alerts.routes.values())
    return list(dict.fromkeys(sink for route in routes for sink in sinks_of(config, route)))


def without_secrets(text: str, config: Config) -> str:
    return hide_secrets(without_terminal_codes(text), config.env, config.alerts.routes.values())


def send(sink: Sink, message: Message) -> bool:
    """Send one message, cut to the service's limits, and say whether the service took it."""
    from apprise import Apprise, NotifyFormat

    if (plugin := _plugin(sink.url)) is None:
        return False
    if key_parameter := _key_parameter(plugin):
        parameters = {"action": "map", key_parameter: message.incident}
        if type(plugin).__name__ in {_OPSGENIE, _JIRA}:
            if message.is_an_end:
                return _close_by_alias(plugin, message)
            # Mapped, a notice would be a note on an alert that does not exist, and nothing would be sent.
            parameters |= {"action": "new"} | ({"priority": "5"} if message.event is Event.NOTICE else {})
        plugin = _plugin(f"{sink.url}{'&' if '?' in sink.url else '?'}{urlencode(parameters)}")
    elif message.event is Event.LAPSED:
        return True
    plugin.optional = False  # Or Apprise reports a failure as a success.
    title, body = _fitted(plugin, message)
    tone = _TONES[message.event]
    return bool(Apprise(plugin).notify(body or title, title, tone, body_format=NotifyFormat.TEXT))


def hide_urls_from_logs() -> None:
    """Both libraries log the paths that they ask for, and a webhook's path is its password."""
    logging.getLogger("apprise").disabled = True
    logging.getLogger("urllib3").setLevel(logging.ERROR)


def _service(url: str) -> str:
    scheme = URL_SCHEME.match(url)
    return f" ({scheme[0].lower()})" if scheme else ""


def _plugin(url: str) -> Any:
    """Give Apprise's plugin for the URL, or None if it has none."""
    from apprise import Apprise

    hide_urls_from_logs()
    return Apprise.instantiate(url)


def _key_parameter(plugin: Any) -> str | None:
    """Name the URL parameter that carries an incident's key, if the service can close one by it."""
    known = plugin.template_args if plugin is not None else {}
    return next((name for name in ("dedup", "alias", "entity_id") if {name, "action"} <= known.keys()), None)


def _close_by_alias(plugin: Any, message: Message) -> bool:
    """Apprise closes only by an id that it holds in memory, and reports success when it has none."""
    import requests
    from apprise.plugins.jira import JIRA_API_LOOKUP
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    addresses: Any = JIRA_API_LOOKUP if type(plugin).__name__ == _JIRA else OPSGENIE_API_LOOKUP
    try:
        return requests.post(
            f"{addresses[plugin.region_name]}/{quote(message.incident, safe='')}/close",
            params={"identifierType": "alias"},
            headers={"Authorization": f"GenieKey {plugin.apikey}"},
            json={"source": "fsc-orchestration", "note": "\n".join(_fitted(plugin, message)).strip()},
            timeout=plugin.request_timeout,
            verify=plugin.verify_certificate,
        ).ok
    except requests.RequestException:
        return False


def _fitted(plugin: Any, message: Message) -> tuple[str, str]:
    """Give the title and body. Apprise knows each limit, but would either ignore it or cut the link off."""
    if plugin.overflow_mode in {"split", "attach"}:  # The URL asks Apprise to deliver all of it.
        return defused(message.title), _laid_out(plugin, message.body)
    title, link = defused(message.title), _laid_out(plugin, message.body_within(0))
    while len(title) > 1 and not _fits(plugin, title, link):
        title = cut(title, len(title) * 19 // 20)
    body, room = _laid_out(plugin, message.body), len(message.body)
    while room and not _fits(plugin, title, body):
        room = room * 19 // 20
        body = _laid_out(plugin, message.body_within(room))
    return title, body


def _laid_out(plugin: Any, body: str) -> str:
    if type(plugin).__name__ == _TEAMS:  # Its cards break a line only at a blank one.
        body = "\n\n".join(filter(None, body.split("\n")))
    elif 0 < plugin.body_max_line_count <= body.count("\n") + 1:  # Apprise would drop the further lines.
        body = " ".join(body.split())
    return defused(body)


def _fits(plugin: Any, title: str, body: str) -> bool:
    """Measure the text as the service gets it, with escapes, and in bytes, since some count those."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    def size(text: str) -> int:
        form = plugin.resolve_format(NotifyFormat.TEXT)
        converted = convert_between(NotifyFormat.TEXT, form, text)  # type: ignore[no-untyped-call]
        return len(plugin.dialect_convert(converted, form).encode(errors="replace"))

    limit: int = _LONGEST_FOR_TEAMS if type(plugin).__name__ == _TEAMS else plugin.body_maxlen
    if 0 < plugin.title_maxlen < size(title):
        return False
    shares_limit = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
    return limit <= 0 or size(body or title) + shares_limit * (size(title) + _TITLE_MARKUP_BYTES) <= limit
