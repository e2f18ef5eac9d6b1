"""Making other people's text fit for an alert: short, free of our secrets, and unable to ping anybody."""

import re
from collections.abc import Sequence

from fsc_orchestration.config import Config
from fsc_orchestration.health.sinks import all_sinks

_MOST_LISTED, _LONGEST_ITEM = 5, 200
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(r"TOKEN|PASSWORD|PASSPHRASE|SECRET|PRIVATE_KEY$|^FSC_\w+_URLS?$")
_TERMINAL_CODES = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
# Where Slack, Discord and Teams begin a mention, or a link with a label.
_MARKUP = re.compile(r"<(?=[!@#]|at>|\w+:)|(?<!\w)@(?=[\w&!])|\](?=\()", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


def shorten(text: str, limit: int) -> str:
    """Give one line. It is cut between words, so that no half of a secret escapes being hidden."""
    line = " ".join(text[: limit * 20].split())
    return line if len(line) <= limit else f"{line[:limit].rpartition(' ')[0]} …".strip()


def listed(items: Sequence[str], separator: str = ", ") -> str:
    shown = [shorten(item, _LONGEST_ITEM * (1 + (separator == "\n"))) for item in items[:_MOST_LISTED]]
    rest = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return separator.join(shown + rest)


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_secrets(text: str, config: Config) -> str:
    secrets = {value.strip() for name, value in config.env.items() if _SECRET_NAME.search(name)}
    secrets |= {sink.url for sink in all_sinks(config)}
    text = _TERMINAL_CODES.sub("", text)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def defused(text: str) -> str:
    """Break mentions with a character that nobody sees, whichever service the text ends up in."""
    return _MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
