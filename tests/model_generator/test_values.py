"""Each dialect's SQL is run, and must give back what the JSON held."""

import json
from contextlib import closing
from decimal import Decimal

import duckdb
import psycopg2
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dbt_package.snowflake_stand_in import snowflake_stand_in
from tests.model_generator.samples import (
    AWKWARD,
    AWKWARD_KEYS,
    ORDER_VALUES,
    ORDERS,
    by_column,
    compiled,
    generate,
)
from tests.servers import postgres

NUMBERED = [[number] for number in range(len(AWKWARD_KEYS))]
NUMBERS = st.integers(-(10**45), 10**45).map(str) | st.from_regex(
    r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][+-]?[0-9])?", fullmatch=True
)


@pytest.fixture(scope="module")
def duck():
    return duckdb.connect()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


def on_duckdb(duck, written, lines):
    return duck.execute(compiled(written, "(select unnest(?) as json)"), [lines])


@settings(max_examples=150)
@given(st.lists(NUMBERS, min_size=1, max_size=4))
def test_no_number_changes(duck, folder, numbers):
    lines = [f'{{"n": {number}, "list": [{number}]}}' for number in numbers]

    values = by_column(on_duckdb(duck, generate(folder, lines), lines), json_columns=["list"])

    assert list(map(Decimal, values["n"])) == list(map(Decimal, numbers))
    assert values["list"] == [[Decimal(number)] for number in numbers]


@given(st.dictionaries(st.text(max_size=6), st.text(), min_size=1, max_size=4))
def test_any_key_finds_its_text(duck, folder, record):
    # The number beside each text sends it through the marking of numbers.
    lines = [json.dumps({"in": record}), json.dumps({"in": dict.fromkeys(record, 1)})]

    assert on_duckdb(duck, generate(folder, lines), lines).fetchone() == tuple(record.values())


@pytest.mark.parametrize(
    ("seen", "later"),
    [
        ("1", "1.5"),
        ("1.5", "0.0000000001"),
        ("1.5", "1e-12"),
        ('"2026-01-01"', '"2026-01-01T10:00:00"'),
        ('"2026-01-01T10:00:00"', '"2026-01-01T10:00:00+02:00"'),
        ('"2026-01-01T10:00:00Z"', '"2026-01-01T10:00:00"'),
        ('"2026-01-01T10:00:00Z"', '"2026-01-01T10:00:00.123456789Z"'),
    ],
)
def test_a_later_value_that_does_not_fit_fails_rather_than_rounds(duck, tmp_path, seen, later):
    written = generate(tmp_path, [f'{{"a": {seen}}}'])

    with pytest.raises(duckdb.ConversionException, match="outgrew its type"):
        on_duckdb(duck, written, [f'{{"a": {later}}}']).fetchall()


def test_snowflake_sql_gives_the_values_on_fakesnow(tmp_path):
    # fakesnow holds a decimal(38, 0) in 64 bits and a variant's numbers as doubles.
    lines = [line.replace(str(2**64), "64").replace("0.1234567890123456789012", "0.5") for line in ORDERS]
    sql = compiled(generate(tmp_path, lines, dialect="snowflake"), "orders")
    with snowflake_stand_in() as snowflake, snowflake.connect() as connection:
        cursor = connection.cursor()
        cursor.execute("create table orders (record varchar)")
        cursor.executemany("insert into orders values (%s)", [(line,) for line in lines])

        values = by_column(cursor.execute(sql))

    # It sends a NULL timestamp as the start of 1970.
    for name in ("at", "local", "_extract_timestamp"):
        values[name] = [None if each is None or each.year == 1970 else each for each in values[name]]
    assert values == ORDER_VALUES | {"big": [None, 64], "rates": [[0.5, "7"], None]}


def test_snowflake_sql_spells_each_awkward_key_as_a_string(tmp_path):
    sql = compiled(generate(tmp_path, [AWKWARD], dialect="snowflake"), "orders")

    columns = sqlglot.parse_one(sql, dialect="snowflake").selects

    assert [column.find(sqlglot.exp.Bracket).expressions[0].this for column in columns] == AWKWARD_KEYS


def test_redshift_sql_gives_the_values_on_postgresql(tmp_path):
    deep = '{"a": {"b": {"c": {"d": {"e": {"f": 1}}}}}}'
    with postgres() as server, closing(psycopg2.connect(server.url)) as connection:
        cursor = connection.cursor()
        # Two ways in which Redshift differs: backslashes escape, and JSON is read from plain text.
        cursor.execute(
            """
            set standard_conforming_strings = off;
            create function json_extract_path_text(text, variadic text[]) returns text
            as 'select json_extract_path_text($1::json, variadic $2)' language sql
            """
        )

        def run(lines):
            sql = compiled(generate(tmp_path, lines, dialect="redshift"), "orders")
            sqlglot.parse_one(sql, dialect="redshift")
            cursor.execute(
                "drop table if exists orders; create table orders as select unnest(%s) record", [lines]
            )
            cursor.execute(sql)
            return by_column(cursor)

        assert run(ORDERS) == ORDER_VALUES
        assert list(run([AWKWARD]).values()) == NUMBERED
        assert run([deep]) == {"a_b_c_d_e_f": [1]}


def test_a_tables_blank_and_null_cells_give_empty_rows(duck, folder):
    cells = ['{"price": 1.5}', "", " \t", "null"]

    written = generate(folder, cells, table="raw.orders", column="json")

    assert on_duckdb(duck, written, cells).fetchall() == [(Decimal("1.5"),), (None,), (None,), (None,)]
