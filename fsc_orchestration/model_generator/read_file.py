"""Decodes JSON objects in batches: one to a line, indented, in a list, or from a warehouse's rows."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import msgspec

from fsc_orchestration.errors import UserError

Batch = list[dict[str, Any]]

MAX_RECORD_CHARACTERS = 16_000_000
# A list or an indented file is held in memory whole. JSON Lines is not, and has no limit.
MAX_DOCUMENT_CHARACTERS = 100_000_000
# Small enough to stay in the processor's cache while each column is read in turn.
_BATCH_ROWS = 200
_LONE_SURROGATE = re.compile(r"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]", re.IGNORECASE)
_BLANKS = re.compile(r"[ \t\r\n]*")
_decode = msgspec.json.Decoder(float_hook=str.encode).decode
# Only this decoder can stop at the end of one value. Numbers are left as text, however long.
_scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def is_gzipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def holds_list(file: Path) -> bool:
    with _open(file) as text:
        return _first_line(text)[1].lstrip().startswith("[")


def read_file(file: Path, rows: int | None) -> Iterator[Batch]:
    with _open(file) as text:
        number, line = _first_line(text)
        if line.lstrip().startswith("[") or _continues_on_next_line(line):
            document = line + text.read(MAX_DOCUMENT_CHARACTERS)
            texts = _split_document("\n" * (number - 1) + document, file)
        else:
            texts = enumerate(chain([line], _lines(text)), start=number)
        yield from decode_rows(texts, f"{file}:", rows)


def decode_rows(texts: Iterable[tuple[int, str]], place: str, rows: int | None = None) -> Iterator[Batch]:
    """Decode each numbered text as one object. An error message starts with `place` and the number."""
    records = islice(_records(texts, place), rows)
    while batch := list(islice(records, _BATCH_ROWS)):
        yield batch


@contextmanager
def _open(file: Path) -> Iterator[TextIO]:
    opener = gzip.open if is_gzipped(file) else open
    try:
        with opener(file, "rt", encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise UserError(f"{file}: it is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{file}: {getattr(error, 'strerror', None) or error}.") from None


def _lines(text: TextIO) -> Iterator[str]:
    return iter(partial(text.readline, MAX_RECORD_CHARACTERS + 1), "")


def _first_line(text: TextIO) -> tuple[int, str]:
    """Return the first line that is not blank, with its number."""
    return next(
        ((number, line) for number, line in enumerate(_lines(text), start=1) if line.strip()), (1, "")
    )


def _continues_on_next_line(line: str) -> bool:
    """Return whether the line starts an object and is sound up to its end, but does not close it."""
    if not (line.lstrip().startswith("{") and line.endswith("\n")):
        return False
    try:
        _scan(line.strip())
    except json.JSONDecodeError as error:
        return error.pos == len(error.doc)
    except RecursionError:
        pass
    return False


def _split_document(document: str, file: Path) -> Iterator[tuple[int, str]]:
    """Yield each item of a list, or each of several indented objects, with the line that it starts on."""
    if len(document) > MAX_DOCUMENT_CHARACTERS:
        raise UserError(
            f"{file}: a list or an indented file may have 100 million characters, and this has more."
            " Write it with one object to a line, which has no limit: `jq -c '.[]'` does that for a list."
        )
    line, counted_to = 1, 0
    try:
        for start, end in _spans(document):
            line, counted_to = line + document.count("\n", counted_to, start), start
            yield line, document[start:end]
    except json.JSONDecodeError as error:
        advice = _document_advice(document, error.pos)
        raise UserError(f"{file}:{error.lineno}: {error.msg} (column {error.colno}). {advice}") from None
    except RecursionError:
        raise UserError(f"{file}:{line}: the JSON is nested too deeply to read.") from None


def _spans(document: str) -> Iterator[tuple[int, int]]:
    def skip_blanks(position: int) -> int:
        blanks = _BLANKS.match(document, position)
        assert blanks
        return blanks.end()

    start = skip_blanks(0)
    if not document.startswith("[", start):
        while start < len(document):
            yield start, (end := _scan(document, start)[1])
            start = skip_blanks(end)
        return
    end, separator = skip_blanks(start + 1), ""
    while not document.startswith("]", end):
        if not document.startswith(separator, end):
            raise json.JSONDecodeError("Expecting a comma, or the list's end", document, end)
        start = skip_blanks(end + len(separator))
        yield start, (end := _scan(document, start)[1])
        end, separator = skip_blanks(end), ","
    if (rest := skip_blanks(end + 1)) < len(document):
        raise json.JSONDecodeError("Text follows the list", document, rest)


def _document_advice(document: str, position: int) -> str:
    rest = document[position : position + 3]
    if not rest:
        return "The file is cut short."
    if rest.startswith(("#", "/", "```")):
        return "JSON has no comments or code fences; delete it."
    if rest.startswith(("]", "}")) and document[:position].rstrip().endswith(","):
        return "Delete the comma after the last item."
    return "A file holds one list of objects, or objects one after another with no commas between them."


def _records(texts: Iterable[tuple[int, str]], place: str) -> Iterator[dict[str, Any]]:
    for number, text in texts:
        try:
            record = _decode(text) if len(text) <= MAX_RECORD_CHARACTERS else None
        except (msgspec.DecodeError, RecursionError) as error:
            if not text.strip(" \t\r\n"):
                continue
            raise UserError(f"{place}{number}: {error}. {_advice(text)}") from None
        if type(record) is not dict:
            # As a warehouse's JSON column often holds where a record is missing.
            if text.strip() == "null":
                continue
            what = "not a JSON object" if len(text) <= MAX_RECORD_CHARACTERS else "over 16 million characters"
            raise UserError(f"{place}{number}: this is {what}. {_advice(text)}")
        yield record


def _advice(text: str) -> str:
    text = text.strip()
    if text.startswith(("#", "//", "```")):
        return "JSON Lines has no comments or code fences; delete this line."
    if text.endswith(("{", "[", ",")):
        return "Put the objects in one list, or each whole on one line with no comma after it."
    if re.search(r"[:,\[]\s*(NaN|-?Infinity)\b", text):
        return "JSON has no NaN or Infinity; write null."
    if _LONE_SURROGATE.search(text):
        return r"A text has half of a character, such as an emoji cut after \ud83d; delete that half."
    return 'Each row must be one object, such as {"id": 1}.'
