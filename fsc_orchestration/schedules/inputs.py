"""The `inputs` column: a JSON object or key=value pairs, as the strings that GitHub takes."""

import re

import msgspec

from fsc_orchestration.schedules.mistakes import Mistake, quoted

MAX_INPUTS = 25
MAX_INPUT_CHARACTERS = 65_535

_HOW = 'Write key=value pairs, as in days=7; mode=full, or a JSON object, as in {"days": 7}.'
_KEY = re.compile(r"([A-Za-z_][\w-]*+)[ \t]*+=[ \t]*+", re.ASCII)
_GAP = re.compile(r"[\s,;]*+")
_QUOTED_VALUE = re.compile(r"""(?:"([^"]*)"|'([^']*)')(?=[\s,;]|\Z)""")
_END_OF_VALUE = re.compile(rf"(?<![\s,;])[\s,;]++(?={_KEY.pattern}|\Z)|\Z", re.ASCII)


def parse_inputs(text: str) -> dict[str, str]:
    if len(text) > MAX_INPUT_CHARACTERS:
        raise Mistake(
            f"The inputs are longer than GitHub's {MAX_INPUT_CHARACTERS:,} characters.", "Shorten them."
        )
    inputs = _from_json(text) if text.startswith("{") else _from_pairs(text)
    if len(inputs) > MAX_INPUTS:
        raise Mistake(f"There are {len(inputs)} inputs; GitHub takes {MAX_INPUTS}.", "Remove some.")
    return inputs


def _from_json(text: str) -> dict[str, str]:
    try:
        values = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        # Whatever is not a string goes as it was written, so 1.10 stays 1.10. Null leaves the default.
        written = {key: bytes(raw).decode() for key, raw in values.items()}
        return {
            key: msgspec.json.decode(value, type=str) if value.startswith('"') else value
            for key, value in written.items()
            if value != "null"
        }
    except (msgspec.DecodeError, RecursionError):
        raise Mistake(
            f"The inputs {quoted(text)} are not valid JSON.",
            'Put names and text in double quotes, doubled in a quoted cell: "{""days"": 7}".',
        ) from None


def _from_pairs(text: str) -> dict[str, str]:
    inputs: dict[str, str] = {}
    at = 0
    while at < len(text):
        key = _KEY.match(text, at)
        if not key:
            raise Mistake(f"The inputs {quoted(text)} cannot be read from {quoted(text[at:])} on.", _HOW)
        if key[1] in inputs:
            raise Mistake(f"The input {quoted(key[1])} is given twice.", "Keep one.")
        inputs[key[1]], at = _value(text, key)
    return inputs


def _value(text: str, key: re.Match[str]) -> tuple[str, int]:
    """Give the value that follows a key, and where the next pair begins."""
    if in_quotes := _QUOTED_VALUE.match(text, key.end()):
        gap = _GAP.match(text, in_quotes.end())
        assert gap
        return in_quotes[1] or in_quotes[2] or "", gap.end()
    end = _END_OF_VALUE.search(text, key.start() + key[0].index("=") + 1)
    assert end
    value = text[key.end() : end.start()]
    if " " in value and end[0] and not end[0].strip(" "):
        raise Mistake(
            f"It is unclear where the input {quoted(key[1])} ends.",
            "Put its value in 'single quotes', or a semicolon after it.",
        )
    # GitHub refuses True and FALSE for a boolean input.
    return value.lower() if value.lower() in ("true", "false") else value, end.end()
