{# The model is a `call`. What it returns, narrowed by `output_select`, becomes a table. #}
{% materialization procedure_output, default %}
    {% set relation = this.incorporate(type='table') %}
    {% set existing = load_cached_relation(this) %}
    {% call fsc_utils.between_hooks() %}
        {% set result = adapter.dispatch('procedure_result', 'fsc_utils')(sql) %}
        {% if existing and not existing.is_table %}
            {% do adapter.drop_relation(existing) %}
        {% endif %}
        {% call statement('main') %}
            create or replace table {{ relation }} as
            select {{ fsc_utils.setting('output_select') or '*' }}
            from {{ result }}
        {% endcall %}
        {% do apply_grants(relation, config.get('grants'), should_revoke=false) %}
        {% do persist_docs(relation, model) %}
    {% endcall %}
    {{ return({'relations': [relation]}) }}
{% endmaterialization %}


{% macro snowflake__procedure_result(call_sql) %}
    {% call statement('call') %}{{ call_sql }}{% endcall %}
    {{ return("table(result_scan('" ~ load_result('call').response.query_id ~ "'))") }}
{% endmacro %}


{# A table macro is selected from directly. #}
{% macro duckdb__procedure_result(call_sql) %}
    {% set found = modules.re.fullmatch('(?is)call\\s+(.*)', fsc_utils.bare_statement(call_sql)) %}
    {% if not found %}
        {{ exceptions.raise_compiler_error("A procedure_output model is one statement: call <procedure>(<arguments>).") }}
    {% endif %}
    {{ return(found[1]) }}
{% endmacro %}
