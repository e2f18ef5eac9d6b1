"""Decodes JSON objects in batches, from a file or from a warehouse's rows."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from fsc_orchestration.errors import UserError

Batch = list[dict[str, Any]]

MAX_LINE_CHARACTERS = 16_000_000
# Small enough to stay in the processor's cache while each column is read in turn.
_BATCH_ROWS = 200
_LONE_SURROGATE = re.compile(r"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]", re.IGNORECASE)
_decode = msgspec.json.Decoder(float_hook=str.encode).decode


def is_gzipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def read_file(file: Path, rows: int | None) -> Iterator[Batch]:
    opener = gzip.open if is_gzipped(file) else open
    try:
        with opener(file, "rt", encoding="utf-8-sig") as text:
            lines = iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), "")
            yield from decode_rows(lines, f"{file}:", rows)
    except UnicodeDecodeError:
        raise UserError(f"{file}: it is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{file}: {getattr(error, 'strerror', None) or error}.") from None


def decode_rows(texts: Iterable[str], place: str, rows: int | None = None) -> Iterator[Batch]:
    """Decode each text as one object. An error message starts with `place` and the row's number."""
    records = islice(_records(texts, place), rows)
    while batch := list(islice(records, _BATCH_ROWS)):
        yield batch


def _records(texts: Iterable[str], place: str) -> Iterator[dict[str, Any]]:
    for number, text in enumerate(texts, start=1):
        try:
            record = _decode(text) if len(text) <= MAX_LINE_CHARACTERS else None
        except (msgspec.DecodeError, RecursionError) as error:
            if not text.strip(" \t\r\n"):
                continue
            raise UserError(f"{place}{number}: {error}. {_advice(text)}") from None
        if type(record) is not dict:
            # As a warehouse's JSON column often holds where a record is missing.
            if text.strip() == "null":
                continue
            what = "not a JSON object" if len(text) <= MAX_LINE_CHARACTERS else "over 16 million characters"
            raise UserError(f"{place}{number}: this is {what}. {_advice(text)}")
        yield record


def _advice(text: str) -> str:
    text = text.strip()
    if text.startswith("["):
        return "It starts a list; `jq -c '.[]'` writes a list's objects one to a line."
    if text.startswith(("#", "//", "```")):
        return "JSON Lines has no comments or code fences; delete this line."
    if text.endswith(("{", "[", ",")):
        return "Each object goes whole on one line, with no comma after it; `jq -c .` joins indented ones."
    if re.search(r"[:,\[]\s*(NaN|-?Infinity)\b", text):
        return "JSON has no NaN or Infinity; write null."
    if _LONE_SURROGATE.search(text):
        return r"A text has half of a character, such as an emoji cut after \ud83d; delete that half."
    return 'Each row must be one object, such as {"id": 1}.'
