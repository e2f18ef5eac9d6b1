{# Runs its own statements and renders nothing, so it serves as an operation and as a hook. #}
{% macro create_udfs(drop_=False, schema="utils") %}
    {# `dbt compile`, `dbt show` and `dbt docs generate` render hooks too, and must change nothing. #}
    {% if execute and fsc_utils.is_on('UPDATE_UDFS_AND_SPS') and flags.WHICH not in ('compile', 'show', 'generate') %}
        {% set create_schema = '' if drop_ else fsc_utils.create_missing_schema(schema) %}
        {% for statement in [create_schema] + adapter.dispatch('udf_statements', 'fsc_utils')(schema, drop_) if statement %}
            {% do run_query(statement) %}
        {% endfor %}
        {{ log(('Dropped' if drop_ else 'Created') ~ ' the fsc_utils functions in ' ~ schema, info=true) }}
    {% endif %}
    {{ return('') }}
{% endmacro %}
