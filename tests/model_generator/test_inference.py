import json

import pytest

from fsc_orchestration.model_generator.generate import Request, check_model
from tests.model_generator.samples import AWKWARD, AWKWARD_KEYS, ORDERS, generate


def rows(*values):
    return [f'{{"a": {value}}}' for value in values]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param(["null", "true"], "boolean", id="null first"),
        pytest.param([2**63 - 1], "bigint", id="the largest bigint"),
        pytest.param([2**63], "decimal(38, 0)", id="just past it"),
        pytest.param([10**38 - 1], "decimal(38, 0)", id="38 digits"),
        pytest.param([-(10**38)], "varchar", id="39 digits"),
        pytest.param([1] * 5000 + ["1.5"], "decimal(38, 9)", id="a fraction in the last of many rows"),
        pytest.param(["1.5e-12"], "decimal(38, 13)", id="an exponent"),
        pytest.param([10**30, "0.25"], "decimal(38, 2)", id="no room to spare"),
        pytest.param([10**30, "0.123456789"], "varchar", id="too many digits between them"),
        pytest.param(["1e" + "9" * 5000], "varchar", id="an absurd exponent"),
        pytest.param(['"007"', '"12"'], "varchar", id="digits in quotes"),
        pytest.param([1, "true"], "varchar", id="a boolean is not a number"),
        pytest.param(['"2024-02-29"'], "date", id="a date"),
        pytest.param(['"2026-02-29"'], "varchar", id="no such day"),
        pytest.param(['"01/02/2026"'], "varchar", id="an ambiguous date"),
        pytest.param(['"2026-01-01"', '""'], "varchar", id="a date or blank"),
        pytest.param(['"2026-01-01 10:00:00"'], "timestamp", id="no zone"),
        pytest.param(['"2026-01-01T10:00:00Z"', '"2026-01-01T10:00:00-0330"'], "timestamptz", id="zones"),
        pytest.param(['"2026-01-01T10:00:00Z"', '"2026-01-01T10:00:00"'], "varchar", id="a zone or none"),
        pytest.param(['"2026-01-01T10:00:00.1234567Z"'], "varchar", id="finer than microseconds"),
        pytest.param(["[1]"], "json", id="a list"),
        pytest.param(['{"b": 1}', 2], "json", id="an object or a number"),
        pytest.param(["{}"], "json", id="an empty object"),
        pytest.param(["null"], "varchar", id="nothing to go on"),
    ],
)
def test_a_column_gets_the_narrowest_type_that_changes_no_value(tmp_path, values, expected):
    assert generate(tmp_path, rows(*values)).columns == {"a": expected}


def test_objects_are_flattened_down_to_the_depth(tmp_path):
    lines = ['{"user": {"homeURL": "x", "geo": {"lat": 1}}}']

    assert generate(tmp_path, lines).columns == {"user_home_url": "varchar", "user_geo_lat": "bigint"}
    assert generate(tmp_path, lines, depth=2).columns == {"user_home_url": "varchar", "user_geo": "json"}


def test_the_extract_timestamp_comes_last(tmp_path):
    assert list(generate(tmp_path, ORDERS).columns)[-1] == "_extract_timestamp"


def test_every_key_gets_a_name_of_its_own(tmp_path):
    assert len(generate(tmp_path, [AWKWARD]).columns) == len(AWKWARD_KEYS)


@pytest.mark.parametrize(
    ("record", "names"),
    [
        pytest.param({"votes": {"+1": 7, "-1": 5}}, ["votes_plus_1", "votes_minus_1"], id="signs"),
        pytest.param({"-1": 5}, ["minus_1"], id="a sign alone"),
        pytest.param({"utf-8": 1, "@type": 1}, ["utf_8", "type"], id="symbols that tell nothing apart"),
        pytest.param({"<5": 1, ">5": 1, "5": 1}, ["lt_5", "gt_5", "_5"], id="comparisons"),
        pytest.param({"C": 1, "C++": 1, "C#": 1}, ["c", "c_plus_plus", "c_hash"], id="endings"),
        pytest.param({"A+": 1, "A-": 1}, ["a_plus", "a_minus"], id="grades"),
        pytest.param({"fee $": 1, "fee %": 1}, ["fee_dollar", "fee_percent"], id="units"),
        pytest.param({"👍": 1, "👎": 1}, ["thumbs_up", "thumbs_down"], id="emoji"),
        pytest.param({"a_b": 1, "a-b": 1}, ["a_b", "a_b_2"], id="separators"),
    ],
)
def test_a_symbol_that_tells_keys_apart_becomes_a_word(tmp_path, record, names):
    assert list(generate(tmp_path, [json.dumps(record)]).columns) == names


def test_a_new_key_does_not_take_over_a_name_in_use(tmp_path):
    generate(tmp_path, ['{"userId": 1}'])

    columns = generate(tmp_path, ['{"user_id": "x", "userId": 1}']).columns

    assert columns == {"user_id": "bigint", "user_id_2": "varchar"}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        pytest.param({"n": 2, "price": 3, "note": "2026-01-01"}, [], id="narrower values"),
        pytest.param({"n": None, "price": None, "note": None}, [], id="all null"),
        pytest.param({"n": 1, "price": 1, "new": 1}, [("added", "new"), ("removed", "note")], id="keys"),
        pytest.param(
            {"n": 1.5, "price": 0.1234567891, "note": 1}, [("retyped", "n"), ("retyped", "price")], id="wider"
        ),
    ],
)
def test_check_reports_what_the_model_would_miss(tmp_path, later, expected):
    written = generate(tmp_path, ['{"n": 1, "price": 1.5, "note": "x"}'])
    before = written.yaml.read_text()
    (tmp_path / "orders.jsonl").write_text(json.dumps(later))

    changes = check_model(Request(tmp_path, tmp_path / "orders.jsonl"))

    assert [(each.change, each.column) for each in changes] == expected
    assert written.yaml.read_text() == before


@pytest.mark.parametrize("dialect", ["duckdb", "snowflake", "redshift"])
def test_check_finds_nothing_in_the_json_that_made_the_model(tmp_path, dialect):
    generate(tmp_path, [*ORDERS, AWKWARD], dialect=dialect)

    assert check_model(Request(tmp_path, tmp_path / "orders.jsonl")) == []
