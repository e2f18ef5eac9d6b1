{# Macros are left untyped, so that one parameter list can use Snowflake's type names. #}
{% macro duckdb__create_routine(kind, relation, settings) %}
    {% set table = 'table' if kind == 'procedure' else '' %}
    {% for parameter in fsc_utils.parse_parameters(settings.parameter_list) if parameter.is_output %}
        {{ fsc_utils.refuse_output_parameter(parameter.name) }}
    {% endfor %}
    {% call statement('main') %}
        create or replace macro {{ relation }}(
            {%- for parameter in fsc_utils.parse_parameters(settings.parameter_list) -%}
                {{ parameter.name }}{{ ' := ' ~ parameter.default_value if parameter.default_value }}{{ ', ' if not loop.last }}
            {%- endfor -%}
        ) as {{ table }} (
            {{ fsc_utils.bare_statement(sql) }}
        )
    {% endcall %}
    {% if settings.description %}
        {% do run_query('comment on macro ' ~ table ~ ' ' ~ relation ~ ' is ' ~ fsc_utils.text_literal(settings.description)) %}
    {% endif %}
{% endmacro %}
