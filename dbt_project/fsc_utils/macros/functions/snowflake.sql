{# Snowflake's numbers stop at 38 digits, so the arithmetic is Python's. #}
{% macro snowflake__udf_statements(schema, drop_) %}
    {% set functions = [
        ('udf_hex_to_int', 'hex varchar', fsc_utils.python_hex_to_int(), 'unsigned'),
        ('udf_hex_to_int', 'encoding varchar, hex varchar', fsc_utils.python_hex_to_int(), 'encoded'),
        ('udf_hex_to_string', 'hex varchar', fsc_utils.python_hex_to_string(), 'hex_to_string'),
        ('udf_int_to_hex', 'n varchar', fsc_utils.python_int_to_hex(), 'int_to_hex'),
        ('udf_decimal_adjust', 'amount varchar, places integer', fsc_utils.python_decimal_adjust(), 'decimal_adjust'),
    ] %}
    {% set statements = [] %}
    {% for name, parameter_list, code, handler in functions %}
        {% set statement %}
            {%- if drop_ -%}
drop function if exists {{ fsc_utils.signature(schema ~ '.' ~ name, parameter_list) }}
            {%- else -%}
create or replace function {{ schema }}.{{ name }}({{ parameter_list }})
copy grants
returns varchar
language python
returns null on null input
immutable
runtime_version = '3.12'
handler = '{{ handler }}'
as $${{ code }}$$
            {%- endif -%}
        {% endset %}
        {% do statements.append(statement) %}
    {% endfor %}
    {{ return(statements) }}
{% endmacro %}


{% macro python_hex_to_int() %}
import re
from decimal import Decimal


def read(text, signed):
    digits = text.lower().removeprefix("0x")
    if not digits:
        return None
    if not re.fullmatch("[0-9a-f]+", digits):
        raise ValueError(f"udf_hex_to_int: not hexadecimal: {text}")
    value = int(digits, 16)
    if signed and digits[0] >= "8":
        value -= 16 ** len(digits)
    # str(int) refuses very long numbers; Decimal does not.
    return str(Decimal(value))


def unsigned(text):
    return read(text, signed=False)


def encoded(encoding, text):
    if encoding.lower() not in ("hex", "s2c"):
        raise ValueError(f"udf_hex_to_int: the encoding is hex or s2c, not {encoding}")
    return read(text, signed=encoding.lower() == "s2c")
{% endmacro %}


{% macro python_hex_to_string() %}
import re
from binascii import unhexlify


def hex_to_string(text):
    try:
        decoded = unhexlify(text.lower().removeprefix("0x")).decode()
    except ValueError:
        return None
    return re.sub(r"[\x00-\x1f\x7f-\x9f\xad]", "", decoded).lstrip(" ")
{% endmacro %}


{% macro python_int_to_hex() %}
{{- fsc_utils.python_move_point() }}

def int_to_hex(text):
    # A float arrives as text such as 1e+16.
    value = move_point("udf_int_to_hex", text, 0, "an integer")
    if value != int(value):
        raise ValueError(f"udf_int_to_hex: not an integer: {text}")
    return hex(int(value))
{% endmacro %}


{% macro python_decimal_adjust() %}
{{- fsc_utils.python_move_point() }}

def decimal_adjust(text, places):
    if not text:
        return None
    value = move_point("udf_decimal_adjust", text, int(places), "a number")
    if not value:
        return "0"
    plain = format(value, "f")
    return plain.rstrip("0").rstrip(".") if "." in plain else plain
{% endmacro %}


{% macro python_move_point() %}
import re
from decimal import Decimal


def move_point(function, text, places, expected):
    number = re.fullmatch(r"{{ fsc_utils.decimal_pattern() }}", text)
    if not (number and (number[2] or number[3])):
        raise ValueError(f"{function}: not {expected}: {text}")
    sign, whole, fraction, exponent = number.groups("")
    shift = int(exponent or 0) - places
    if abs(shift) > {{ fsc_utils.max_decimal_shift() }}:
        raise ValueError(f"{function}: the point moves at most {{ fsc_utils.max_decimal_shift() }} places")
    # Built from text, because Decimal's arithmetic rounds.
    return Decimal(f"{sign}{whole}.{fraction}e{shift}")
{% endmacro %}
