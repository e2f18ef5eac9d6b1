"""The functions against Python's own arithmetic: DuckDB's macros, and the handlers sent to Snowflake."""

import operator
import re
import unicodedata
from decimal import Decimal
from fractions import Fraction

import duckdb
import pytest
import sqlglot
from hypothesis import example, given
from hypothesis import strategies as st

from tests.dbt_package.projects import Project
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in

HEX = st.integers(1, 80).flatmap(lambda n: st.text("0123456789abcdefABCDEF", min_size=n, max_size=n))
PREFIX = st.sampled_from(["", "0x", "0X"])
WIDE = st.integers(0, 300).flatmap(lambda bits: st.integers(-(2**bits), 2**bits))


def create_udfs(project, **arguments):
    project.dbt("run-operation", "fsc_utils.create_udfs", "--args", str(arguments), UPDATE_UDFS_AND_SPS=True)


@pytest.fixture(scope="module", params=["duckdb", "snowflake"])
def call(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("functions")).start("functions").install_package()
    if request.param == "duckdb":
        create_udfs(project)
        with project.connect() as connection:
            yield lambda name, *values: connection.execute(
                f"select utils.{name}({', '.join('?' * len(values))})", values
            ).fetchone()[0]
        return

    with snowflake_stand_in() as snowflake:
        project.env |= snowflake.env
        create_udfs(project)
    created = [text for text in snowflake.statements if "function" in text]
    assert all(sqlglot.parse_one(text, dialect="snowflake").kind == "FUNCTION" for text in created)
    assert all("returns null on null input" in text for text in created)

    def call_handler(name, *values):
        # Snowflake casts each argument to its parameter's type first: text, or an integer for `places`.
        types = (str, int) if name == "udf_decimal_adjust" else (str, str)
        handler = snowflake.handlers[f"utils.{name}", len(values)]
        return None if None in values else handler(*map(operator.call, types, values, strict=False))

    yield call_handler


@given(PREFIX, HEX)
@example("0x", "f" * 64)
@example("0x", "f" * 32)
@example("", "1" + "0" * 32)
@example("0x", "0" * 64)
def test_hex_to_int_is_exact(call, prefix, digits):
    assert call("udf_hex_to_int", prefix + digits) == str(int(digits, 16))


@given(PREFIX, HEX)
@example("0x", "f" * 64)
@example("0x", "8" + "0" * 63)
@example("", "7f")
def test_twos_complement_is_read_at_the_inputs_width(call, prefix, digits):
    value, modulus = int(digits, 16), 16 ** len(digits)

    assert call("udf_hex_to_int", "s2c", prefix + digits) == str(
        (value + modulus // 2) % modulus - modulus // 2
    )


@given(WIDE)
def test_int_to_hex_is_exact(call, number):
    assert call("udf_int_to_hex", str(number)) == hex(number)


@given(PREFIX, st.text())
@example("", "A\xadB")
@example("0x", "\0\0  \x04MOSS \0")
def test_hex_to_string_decodes_and_cleans(call, prefix, text):
    printable = "".join(letter for letter in text if unicodedata.category(letter) != "Cc").replace("\xad", "")

    assert call("udf_hex_to_string", prefix + text.encode().hex()) == printable.lstrip(" ")


@given(WIDE, st.sampled_from(["", ".5", ".000", ".0120", "e3", ".25E-2"]), st.integers(-20, 90))
@example(1000, "", 2)
@example(10, ".05", 0)
def test_decimal_adjust_divides_exactly(call, whole, ending, places):
    result = call("udf_decimal_adjust", f"{whole}{ending}", places)

    assert Fraction(result) == Fraction(f"{whole}{ending}") / Fraction(10) ** places
    assert re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", result)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("udf_decimal_adjust", "150", Decimal(2)), "1.5"),
        (("udf_decimal_adjust", "150", 2.0), "1.5"),
        (("udf_decimal_adjust", "150", Decimal("-2.00")), "15000"),
        (("udf_decimal_adjust", "150", Decimal("0.0")), "150"),
        (("udf_decimal_adjust", ".5", 1), "0.05"),
        (("udf_decimal_adjust", "-.5e1", 0), "-5"),
        (("udf_decimal_adjust", Decimal("0.50"), 1), "0.05"),
        (("udf_int_to_hex", 1e16), "0x2386f26fc10000"),
        (("udf_int_to_hex", -2.55e2), "-0xff"),
        (("udf_int_to_hex", "-0.0"), "0x0"),
    ],
    ids=str,
)
def test_a_number_may_come_as_any_type_and_spelling(call, arguments, expected):
    assert call(*arguments) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        *(("udf_hex_to_int", *before, text) for before in ([], ["s2c"]) for text in (None, "", "0x")),
        ("udf_hex_to_string", None),
        ("udf_hex_to_string", "0xff"),
        ("udf_hex_to_string", "abc"),
        ("udf_int_to_hex", None),
        ("udf_decimal_adjust", None, 2),
        ("udf_decimal_adjust", "1", None),
    ],
    ids=str,
)
def test_nothing_to_read_gives_null(call, arguments):
    assert call(*arguments) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("udf_hex_to_int", "0xzz"), "not hexadecimal"),
        (("udf_hex_to_int", "1_0"), "not hexadecimal"),
        (("udf_hex_to_int", "base64", "ff"), "hex or s2c"),
        (("udf_int_to_hex", "1.5"), "not an integer"),
        (("udf_int_to_hex", "1e-1"), "not an integer"),
        (("udf_int_to_hex", ""), "not an integer"),
        (("udf_int_to_hex", "1e1001"), "at most 1000 places"),
        (("udf_decimal_adjust", ".", 2), "not a number"),
        (("udf_decimal_adjust", "e5", 2), "not a number"),
        (("udf_decimal_adjust", "1,000", 2), "not a number"),
        (("udf_decimal_adjust", "1", 10**9), "at most 1000 places"),
    ],
    ids=str,
)
def test_bad_input_is_an_error(call, arguments, message):
    with pytest.raises((ValueError, duckdb.Error), match=message):
        call(*arguments)


def test_functions_are_dropped_from_the_schema_named(tmp_path):
    project = Project(tmp_path).start("functions").install_package()
    listing = "select distinct schema_name from duckdb_functions() where function_name like 'udf%'"

    create_udfs(project, schema="tools")
    assert project.query(listing) == [("tools",)]

    create_udfs(project, schema="tools", drop_=True)
    assert project.query(listing) == []
