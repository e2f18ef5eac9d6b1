"""Stand-ins for alert services, which refuse what the real ones refuse.

| service | limit | source |
|---|---|---|
| PagerDuty | summary 1,024, dedup_key 255 | its Events API; Apprise's plugin |
| Opsgenie, Jira | message 130, alias 512, description 15,000 | Opsgenie's Alert API; Apprise's plugins |
| Discord | content 2,000 | Apprise's plugin |
| Slack | a block's header 150, its section 3,000 | Apprise's plugin |
| Telegram, Pushover | text 4,096; message 1,024 | Apprise's plugins |
| Teams | a request of 28 KB | its webhook documentation |
"""

import json
import re
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from tests.health.webhook import Webhook

URLS = {
    "PagerDuty": "pagerduty://routing@key",
    "Opsgenie": "opsgenie://key",
    "Jira": "jira://key",
    "Discord": f"discord://{'1' * 18}/{'a' * 64}",
    "Slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "Slack blocks": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?blocks=yes",
    "Teams": "workflows://teams.invalid/abcdef0123/signature0123",
    "Telegram": "tgram://123456789:abcdefg_hijklmnop/100",
    "Pushover": f"pover://{'u' * 30}@{'a' * 30}",
}
_LIMITS = {
    "events.pagerduty.com": {"summary": 1024, "dedup_key": 255},
    "api.opsgenie.com": {"message": 130, "alias": 512, "description": 15_000},
    "api.atlassian.com": {"message": 130, "alias": 512, "description": 15_000},
    "discord.com": {"content": 2000},
    "hooks.slack.com": {"header": 150, "section": 3000},
    "api.telegram.org": {"text": 4096},
    "api.pushover.net": {"message": 1024, "title": 250},
}
_LARGEST_FOR_TEAMS = 28_000


class Services(Webhook):
    """Answers at /HOST/PATH for every service. `alerts` holds those that are open in a paging service."""

    def __init__(self):
        super().__init__()
        self.alerts = {}

    def read(self, body):
        return json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))

    def answer(self, path, message):
        address = urlsplit(path)
        host, limits = address.path.split("/")[1], _LIMITS.get(address.path.split("/")[1], {})
        if any(len(text) > limits.get(name, len(text)) for name, text in _texts(message)):
            return 400, "too long"
        if host == "teams.invalid" and len(json.dumps(message)) > _LARGEST_FOR_TEAMS:
            return 413, "too large"
        if host in {"api.opsgenie.com", "api.atlassian.com"}:
            self._keep_alert(address, message)
            # Always accepted, and worked on later. The request's id is not the alert's.
            return 202, json.dumps({"result": "Request will be processed", "requestId": str(uuid4())})
        if host == "events.pagerduty.com":
            if message["event_action"] == "trigger":
                self.alerts[message["dedup_key"]] = message["payload"]
            else:
                self.alerts.pop(message["dedup_key"], None)
            return 202, "{}"
        return 200, "ok" if host == "hooks.slack.com" else '{"ok": true, "status": 1}'

    def _keep_alert(self, address, message):
        if address.path.endswith("/alerts"):
            self.alerts.setdefault(message.get("alias") or str(uuid4()), message)
        elif address.path.endswith("/close") and address.query == "identifierType=alias":
            self.alerts.pop(address.path.split("/")[-2], None)

    @property
    def texts(self):
        """All that each message says, without Markdown's escapes."""
        said = ("\n".join(text for _, text in _texts(message)) for message in self.received)
        return [re.sub(r"\\(\W|_)", r"\1", text) for text in said]


def _texts(value, name=""):
    """Every string in a payload, with its field's name. Slack's blocks go by their type."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, name)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_block = value.get("type") in {"header", "section"} and key == "text"
            yield from _texts(item["text"], value["type"]) if is_block else _texts(item, key)
