{# Macros are left untyped, so that one parameter list can use Snowflake's type names. #}
{% macro duckdb__create_routine(kind, relation, settings) %}
    {% set table = 'table' if kind == 'procedure' else '' %}
    {% call statement('main') %}
        create or replace macro {{ relation }}(
            {%- for parameter in fsc_utils.parse_parameters(settings.parameter_list) -%}
                {{ parameter.name }}{{ ' := ' ~ parameter.default_value if parameter.default_value }}{{ ', ' if not loop.last }}
            {%- endfor -%}
        ) as {{ table }} (
            {{ sql.rstrip().rstrip(';') }}
        )
    {% endcall %}
    {% if settings.description %}
        {% do run_query('comment on macro ' ~ table ~ ' ' ~ relation ~ ' is ' ~ fsc_utils.text_literal(settings.description)) %}
    {% endif %}
{% endmacro %}
