{# A number as text: its sign, whole, fraction and exponent. The whole or the fraction must have a digit. #}
{% macro decimal_pattern() %}
    {{ return('([+-]?)([0-9]*)(?:[.]([0-9]*))?(?:[eE]([+-]?[0-9]+))?') }}
{% endmacro %}


{# A contract may report any number as its decimals, and each place costs a character. #}
{% macro max_decimal_shift() %}
    {{ return(1000) }}
{% endmacro %}
