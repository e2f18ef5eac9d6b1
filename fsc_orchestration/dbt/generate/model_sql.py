"""Renders the staging model."""

import re
from collections.abc import Mapping, Sequence

from fsc_orchestration.dbt.generate.columns import EXTRACT_TIMESTAMP, Column, KeyPath
from fsc_orchestration.dbt.generate.dialects import DUCKDB, REDSHIFT, SNOWFLAKE, Dialect, quoted
from fsc_orchestration.dbt.generate.origin import Origin

_MARK = "~fsc-number~"
# Strings are matched only to step over the digits inside them.
_STRING_OR_NUMBER = r'("([^"\\]|\\.)*")|(-?[0-9][0-9.eE+-]*)'
_LOST_FROM_MOMENTS = {
    "date": ":",
    "timestamp": "[.][0-9]{7}|:[0-9.]+ ?[A-Z+-]",
    "timestamptz": "[.][0-9]{7}|[T ][0-9:.]+$",
}


def render_model(
    origin: Origin, source: tuple[str, str], columns: Sequence[Column], names: Mapping[KeyPath, str]
) -> str:
    dialect, raw = origin.dialect, quoted(origin.column)
    # A VARIANT has had its numbers parsed already, for better or worse.
    is_variant = dialect is SNOWFLAKE and origin.is_parsed
    can_mark = dialect.replace_all is not None and not is_variant
    marked = {column.path for column in columns if can_mark and column.outgrows_doubles}

    text = origin.as_text(raw)
    if dialect is DUCKDB and not (origin.is_parsed or origin.file):
        # A blank cell holds no record, and DuckDB's parser would fail on it.
        text = rf"nullif(regexp_replace({text}, '^\s+', ''), '')"

    inputs = [f"{raw if is_variant else dialect.parse.format(text)} as _record"]
    if marked:
        inputs.append(
            "-- Numbers become marked strings, because the JSON parser would round the long ones.\n"
            f"        {dialect.parse.format(_mark_numbers(dialect, text))} as _exact"
        )
    outputs = [
        (_value(dialect, column, is_marked=column.path in marked), names[column.path]) for column in columns
    ]
    if origin.extract_timestamp:
        inputs.append(f"{quoted(origin.extract_timestamp)} as {EXTRACT_TIMESTAMP}")
        outputs.append((f"raw_rows.{EXTRACT_TIMESTAMP}", EXTRACT_TIMESTAMP))

    # Every name is quoted, in the case that makes quotes needless later, so that `order` is a name too.
    selected = [f"{value} as {quoted(dialect.fold_case(name))}" for value, name in outputs]
    # A view would look for the file in the working folder of whoever queries it.
    lines = ["{{ config(materialized='table') }}", ""] if origin.file else []
    lines += [
        "with raw_rows as (",
        "    select",
        ",\n".join(f"        {escape_jinja(line)}" for line in inputs),
        f"    from {{{{ source({source[0]!r}, {source[1]!r}) }}}}",
        ")",
        "",
        "select",
        ",\n".join(f"    {escape_jinja(line)}" for line in selected),
        "from raw_rows",
        "",
    ]
    return "\n".join(lines)


def escape_jinja(text: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def _value(dialect: Dialect, column: Column, *, is_marked: bool) -> str:
    record = "raw_rows._exact" if is_marked else "raw_rows._record"
    if column.kind == "json":
        text = dialect.json_at(record, column.path)
        if is_marked:
            text = _replace_all(dialect, text, f'"{_MARK}([^"]+)"', r"\1")
        return dialect.parse.format(f"nullif({text}, 'null')")
    text = dialect.text_at(record, column.path)
    if is_marked:
        text = f"replace({text}, '{_MARK}', '')"
    if column.kind == "text":
        return text
    if dialect is REDSHIFT:
        # It may give '' for a missing key, and cannot cast text to boolean.
        text = f"nullif({text}, '')"
        if column.kind == "boolean":
            return f"({text} = 'true')"
    if column.kind != "boolean":
        text = f"regexp_replace({text}, '.*({_lost_in_a_cast(column)}).*', 'outgrew its type')"
    return f"cast({text} as {dialect.data_type(column)})"


def _lost_in_a_cast(column: Column) -> str:
    """Match the later values that a cast would quietly round or cut, so that they fail it instead."""
    if column.kind in _LOST_FROM_MOMENTS:
        return _LOST_FROM_MOMENTS[column.kind]
    return f"[.][0-9]{{{column.scale},}}[1-9]0*$" + ("" if column.shape.has_exponents else "|[eE]-")


def _mark_numbers(dialect: Dialect, text: str) -> str:
    # The replacement also leaves an empty mark after each string, which is then taken out.
    every_match = _replace_all(dialect, text, _STRING_OR_NUMBER, rf'\1"{_MARK}\3"')
    return f"replace({every_match}, '\"{_MARK}\"', '')"


def _replace_all(dialect: Dialect, text: str, pattern: str, replacement: str) -> str:
    assert dialect.replace_all
    return dialect.replace_all.format(text, pattern, replacement)
