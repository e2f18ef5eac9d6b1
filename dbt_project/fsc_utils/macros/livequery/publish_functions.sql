{# Creates one overload of `schema.name` for each (parameter list, expression), and grants it to the ROLES. #}
{% macro publish_functions(schema, name, overloads) %}
    {%- set roles = fsc_utils.livequery_settings().get('ROLES') or [] %}
    {%- set roles = [roles] if roles is string else roles %}
create schema if not exists {{ schema }};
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
