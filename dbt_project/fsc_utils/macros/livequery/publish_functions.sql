{# Creates one overload of `schema.name` for each (parameter list, expression), and grants it to the ROLES. #}
{% macro publish_functions(schema, name, overloads) %}
    {%- set roles = fsc_utils.livequery_settings().ROLES %}
{{ fsc_utils.create_missing_schema(schema) }}
    {%- for role in roles %}
grant usage on schema {{ schema }} to role {{ role }};
    {%- endfor %}
    {%- for parameter_list, expression in overloads %}

create or replace function {{ schema }}.{{ name }}({{ parameter_list }})
returns variant
volatile
as {{ fsc_utils.text_literal(expression | trim) }};
        {%- for role in roles %}
grant usage on function {{ fsc_utils.signature(schema ~ '.' ~ name, parameter_list) }} to role {{ role }};
        {%- endfor %}
    {%- endfor %}
{% endmacro %}
