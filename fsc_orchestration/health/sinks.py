"""Where alerts go: routes, and the Apprise URLs behind them."""

import hashlib
from dataclasses import dataclass, field

from fsc_orchestration.config import Config
from fsc_orchestration.text import URL_SCHEME, hide_secrets, split_urls, without_terminal_codes

DEFAULT_ROUTE = "FSC_ALERT_URLS"


@dataclass(frozen=True)
class Sink:
    url: str = field(repr=False)
    label: str = field(compare=False)
    """Tells people which URL is meant, without showing it."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:8]

    @property
    def keeps_incidents(self) -> bool:
        return self.url.lower().startswith("pagerduty://")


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


def _service(url: str) -> str:
    scheme = URL_SCHEME.match(url)
    return f" ({scheme[0].lower()})" if scheme else ""
