{% macro duckdb__udf_statements(schema, drop_) %}
    {% set functions = {
        'udf_hex_to_int': fsc_utils.sql_hex_to_int(),
        'udf_hex_to_string': fsc_utils.sql_hex_to_string(),
        'udf_int_to_hex': fsc_utils.sql_int_to_hex(),
        'udf_decimal_adjust': fsc_utils.sql_decimal_adjust(),
    } %}
    {% set statements = [] %}
    {% for name, definition in functions.items() %}
        {% set path = schema ~ '.' ~ name %}
        {% do statements.append('drop macro if exists ' ~ path if drop_ else 'create or replace macro ' ~ path ~ definition) %}
    {% endfor %}
    {{ return(statements) }}
{% endmacro %}


{% macro sql_hex_digits() -%}
    regexp_replace(lower(hex::varchar), '^0x', '')
{%- endmacro %}


{# DuckDB multiplies BIGNUM as a double but adds it exactly, so wide values are doubled bit by bit. #}
{% macro sql_unsigned(digits) -%}
    case
        when length(ltrim({{ digits }}, '0')) <= 32 then ('0x' || right({{ digits }}, 32))::uhugeint::varchar
        else list_reduce(
            string_split(ltrim(unhex({{ digits }})::bit::varchar, '0'), '')::bignum[],
            lambda total, digit: total + total + digit
        )::varchar
    end
{%- endmacro %}


{% macro sql_hex_to_int() %}
    {% set digits = fsc_utils.sql_hex_digits() %}
    {% set inverted = "translate(" ~ digits ~ ", '0123456789abcdef', 'fedcba9876543210')" %}
    {% set when_not_a_number %}
        when hex is null or {{ digits }} = '' then null
        when regexp_matches({{ digits }}, '[^0-9a-f]') then error('udf_hex_to_int: not hexadecimal: ' || hex)
    {% endset %}
    (hex) as case
        {{ when_not_a_number }}
        else {{ fsc_utils.sql_unsigned(digits) }}
    end,
    (encoding, hex) as case
        when encoding is null or hex is null then null
        when lower(encoding) not in ('hex', 's2c')
            then error('udf_hex_to_int: the encoding is hex or s2c, not ' || encoding)
        {{ when_not_a_number }}
        when lower(encoding) = 's2c' and {{ digits }} >= '8'
            then '-' || (({{ fsc_utils.sql_unsigned(inverted) }})::bignum + 1::bignum)::varchar
        else {{ fsc_utils.sql_unsigned(digits) }}
    end
{% endmacro %}


{% macro sql_hex_to_string() %}
    {% set digits = fsc_utils.sql_hex_digits() %}
    (hex) as case
        when regexp_full_match({{ digits }}, '([0-9a-f]{2})*')
            then ltrim(regexp_replace(try(decode(unhex({{ digits }}))), '[\p{Cc}\x{AD}]', '', 'g'), ' ')
    end
{% endmacro %}


{# A double arrives as text such as 1e+16, so the number is first written out in full. #}
{% macro sql_int_to_hex() %}
    (n) as case
        when n is null then null
        else list_transform(
            [{{ fsc_utils.sql_move_point('udf_int_to_hex', 'n::varchar', '0::bignum', 'an integer') }}],
            lambda plain: case
                when contains(plain, '.') then error('udf_int_to_hex: not an integer: ' || n)
                else if(starts_with(plain, '-'), '-0x', '0x') || lower(hex(ltrim(plain, '-')::bignum))
            end
        )[1]
    end
{% endmacro %}


{% macro sql_decimal_adjust() %}
    {# By way of text, because a decimal cannot be cast to BIGNUM. #}
    {% set whole_places = "coalesce(nullif(regexp_extract(places::varchar, '-?[0-9]+'), ''), '0')::bignum" %}
    (amount, places) as case
        when amount is null or places is null or amount::varchar = '' then null
        when not regexp_full_match(places::varchar, '[+-]?([0-9]+([.]0*)?|[.]0+)')
            then error('udf_decimal_adjust: places is not an integer: ' || places)
        else {{ fsc_utils.sql_move_point('udf_decimal_adjust', 'amount::varchar', whole_places, 'a number') }}
    end
{% endmacro %}


{# Moves the point left within the text. Padding with zeros on both sides keeps it among the digits. #}
{% macro sql_move_point(function, text, places, expected) %}
    {% set pattern = "'" ~ fsc_utils.decimal_pattern() ~ "'" %}
    {% set part = "regexp_extract(" ~ text ~ ", " ~ pattern ~ ", %d)" %}
    {% set digits = part | format(2) ~ " || " ~ part | format(3) %}
    {% set shift = "(coalesce(nullif(" ~ part | format(4) ~ ", ''), '0')::bignum - " ~ places ~ ")" %}
    {# Capped here too: the planner works out constants before the check that guards them. #}
    {% set zeros = "repeat('0', least(abs(" ~ shift ~ "::double), " ~ fsc_utils.max_decimal_shift() ~ ")::int)" %}
    case
        when not regexp_full_match({{ text }}, {{ pattern }}) or {{ digits }} = ''
            then error('{{ function }}: not {{ expected }}: ' || {{ text }})
        when abs({{ shift }}::double) > {{ fsc_utils.max_decimal_shift() }}
            then error('{{ function }}: the point moves at most {{ fsc_utils.max_decimal_shift() }} places')
        when not regexp_matches({{ digits }}, '[1-9]') then '0'
        else list_transform(
            [struct_pack(
                sign := replace({{ part | format(1) }}, '+', ''),
                digits := {{ zeros }} || {{ digits }} || {{ zeros }},
                point := length({{ zeros }} || {{ part | format(2) }}) + {{ shift }}::int
            )],
            lambda padded: padded['sign']
                || coalesce(nullif(ltrim(left(padded['digits'], padded['point']), '0'), ''), '0')
                || rtrim('.' || substr(padded['digits'], padded['point'] + 1), '.0')
        )[1]
    end
{% endmacro %}
