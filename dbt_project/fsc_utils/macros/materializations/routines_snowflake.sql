{% macro snowflake__create_routine(kind, relation, settings) %}
    {% if kind == 'procedure' %}
        {% set create = fsc_utils.snowflake_procedure_sql(relation, settings) %}
    {% else %}
        {% set create = fsc_utils.snowflake_function_sql(kind, relation, settings) %}
    {% endif %}
    {% call statement('main') %}{{ create }}{% endcall %}

    {% set routine = ('procedure ' if kind == 'procedure' else 'function ') ~ fsc_utils.signature(relation, settings.parameter_list) %}
    {% if settings.description %}
        {% do run_query('comment on ' ~ routine ~ ' is ' ~ fsc_utils.text_literal(settings.description)) %}
    {% endif %}
    {% for role in (config.get('grants') or {}).get('usage', []) %}
        {% do run_query('grant usage on ' ~ routine ~ ' to role ' ~ role) %}
    {% endfor %}
{% endmacro %}


{# The adapter's own function macros write the DDL. They read `model`, so it is given a function node's fields. #}
{% macro snowflake_function_sql(kind, relation, settings) %}
    {% set entry_point = fsc_utils.setting('entry_point') %}
    {% if kind == 'udaf' and not entry_point %}
        {{ exceptions.raise_compiler_error(
            "An aggregate on Snowflake is a Python class. Make one the model's body, and name it in the config entry_point."
        ) }}
    {% endif %}
    {% set parameters = fsc_utils.parse_parameters(settings.parameter_list) %}
    {% do model.update({
        'arguments': parameters,
        'returns': {'data_type': settings.returns or ('variant' if entry_point else fsc_utils.result_type(relation, parameters))},
    }) %}
    {% if not entry_point %}
        {% do model.update({'compiled_code': fsc_utils.bare_statement(sql)}) %}
        {{ return(scalar_function_sql(relation)) }}
    {% endif %}
    {% do model.update({'language': 'python'}) %}
    {% do model.config.update({'entry_point': entry_point, 'runtime_version': fsc_utils.setting('runtime_version') or '3.12'}) %}
    {{ return(dbt.snowflake__aggregate_function_python(relation) if kind == 'udaf' else dbt.snowflake__scalar_function_python(relation)) }}
{% endmacro %}


{# Snowflake insists on a return type. A view of the body over typed NULLs reveals it, scale included. #}
{% macro result_type(relation, parameters) %}
    {% set probe = make_temp_relation(relation).incorporate(type='view') %}
    {% call statement('result_type') %}
        create or replace temporary view {{ probe }} as
        select (
            {{ fsc_utils.bare_statement(sql) }}
        ) as result
        from (
            select 1 as one_row
            {%- for parameter in parameters %}, cast(null as {{ parameter.data_type }}) as {{ parameter.name }}{% endfor %}
        )
    {% endcall %}
    {% set column = adapter.get_columns_in_relation(probe)[0] %}
    {% do adapter.drop_relation(probe) %}
    {{ return(column.data_type) }}
{% endmacro %}


{% macro snowflake_procedure_sql(relation, settings) %}
    {% set is_block = modules.re.match('(?i)(begin|declare)\\b', fsc_utils.bare_statement(sql)) %}
create or replace procedure {{ relation }}({{ settings.parameter_list }})
returns {{ settings.returns or 'table ()' }}
language sql
execute as caller
as $$
    {%- if is_block %}
{{ sql }}
    {%- else %}
declare
    result resultset default (
{{ fsc_utils.bare_statement(sql) }}
    );
begin
    return table(result);
end;
    {%- endif %}
$$
{% endmacro %}
