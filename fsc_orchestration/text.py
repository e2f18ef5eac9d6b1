"""Making other people's text fit to show: short, free of secrets, and unable to ping anybody."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

URL_SCHEME = re.compile(r"[a-z][a-z0-9]{1,20}(?=://)", re.IGNORECASE)
# A URL may hold commas of its own, as in a list of mail addresses.
_BETWEEN_URLS = re.compile(rf"[\s,;\"']+(?={URL_SCHEME.pattern})", re.IGNORECASE)

_MOST_LISTED, _LONGEST_ITEM = 5, 200

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS|CREDENTIAL|WEBHOOK|(?:^|_)(?:(?:API)?KEY|PAT)$|_PWD$|^FSC_\w*URLS?$|ALERT_URLS?$",
    re.IGNORECASE,
)
# Hiding a value as short as "true" would only spoil the text around it.
_SHORTEST_SECRET = 6
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")
_SECRET_SHAPE = re.compile(
    r"(?<=://)[^/\s]{1,500}(?=@)"
    r"|\b(?:gh[pousr]_|github_pat_)\w{16,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*"
    r"|(?<=\bBearer )[\w.~+/=-]{16,}"
)
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w.-]{0,40}(?:key|token|secret|pass(?:word|wd)?|pwd|sig(?:nature)?|credential|auth)=)"
    r"[^\s&;#\"'<>)]+",
    re.IGNORECASE,
)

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
    """Join the first few items, and count the rest."""
    shown = [shorten(item, _LONGEST_ITEM * (1 + (separator == "\n"))) for item in items[:_MOST_LISTED]]
    rest = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return separator.join(shown + rest)


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def split_urls(text: str) -> list[str]:
    """Read a list of URLs as people write one: with spaces, commas or quotes."""
    pieces = (piece.strip(" \t\r\n,;\"'") for piece in _BETWEEN_URLS.split(text))
    return list(dict.fromkeys(piece for piece in pieces if piece))


def hide_secrets(text: str, env: Mapping[str, str], also: Collection[str] = ()) -> str:
    """Replace the values of secret variables, and whatever has the shape of a secret, by ***.

    `also` names variables that are secret whatever they are called.
    """
    secrets = {value for value in _secret_values(env, also) if len(value) >= _SHORTEST_SECRET}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***").replace(quote(secret, safe="", errors="replace"), "***")
    return _SECRET_PARAMETER.sub(r"\1***", _SECRET_SHAPE.sub("***", text))


def _secret_values(env: Mapping[str, str], also: Collection[str]) -> Iterator[str]:
    for name, value in env.items():
        if name in also or _SECRET_NAME.search(name):
            yield value.strip()
            yield from split_urls(value)
        for password in _URL_PASSWORD.findall(value):
            yield unquote(password)


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


def defused(text: str) -> str:
    """Break mentions with a character that nobody sees, whichever service the text ends up in."""
    return _MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
