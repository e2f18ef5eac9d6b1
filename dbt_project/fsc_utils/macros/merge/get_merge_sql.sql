{# dbt's own merge, with ["dynamic_range_predicate", column] among the predicates replaced by the batch's ranges. #}
{% macro get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates=none) %}
    {# Not dbt.get_merge_sql: that dispatches to the project's override, which is what called this. #}
    {% set plain_merge = dbt.get(adapter.type() ~ '__get_merge_sql') or dbt.default__get_merge_sql %}
    {% set marker = 'dynamic_range_predicate' %}
    {% if incremental_predicates is string or marker not in (incremental_predicates or []) %}
        {{ return(plain_merge(target, source, unique_key, dest_columns, incremental_predicates)) }}
    {% endif %}
    {% if incremental_predicates[-1] == marker %}
        {{ exceptions.raise_compiler_error('Name a column after "' ~ marker ~ '" in incremental_predicates.') }}
    {% endif %}

    {% set batch = fsc_utils.frozen(source) %}
    {% set predicates = [] %}
    {% for entry in incremental_predicates %}
        {% if loop.previtem == marker %}
            {% do predicates.extend(fsc_utils.merge_predicates(batch, entry)) %}
        {% elif entry != marker %}
            {% do predicates.append(entry) %}
        {% endif %}
    {% endfor %}
    {{ return(plain_merge(target, batch, unique_key, dest_columns, predicates)) }}
{% endmacro %}


{# A model that names no strategy merges on Snowflake, but deletes and inserts on DuckDB. #}
{% macro duckdb_default_strategy_sql(arg_dict) %}
    {% if 'dynamic_range_predicate' in (arg_dict.incremental_predicates or []) %}
        {{ return(dbt.get_incremental_merge_sql(arg_dict)) }}
    {% endif %}
    {{ return(dbt.duckdb__get_incremental_default_sql(arg_dict)) }}
{% endmacro %}


{# A stored row that the predicate hides is inserted a second time, so doubt widens it. #}
{% macro merge_predicates(batch, column) %}
    {% set found = fsc_utils.query_ranges(batch, column) %}
    {# The stored twin of a row with NULL could be anywhere. #}
    {% if found.has_null or not found.ranges %}
        {{ return([]) }}
    {% endif %}
    {% set stored = fsc_utils.qualify_columns(column, 'DBT_INTERNAL_DEST') %}
    {{ return([fsc_utils.render_ranges(stored, found.ranges, or_null=true)]) }}
{% endmacro %}


{# On Snowflake the batch is a view, which could gain rows between reading its ranges and merging it. #}
{% macro frozen(source) %}
    {% if not source.is_view %}
        {{ return(source) }}
    {% endif %}
    {% set copy = source.incorporate(path={'identifier': source.identifier ~ '_rows'}, type='table') %}
    {% do run_query('create or replace temporary table ' ~ copy ~ ' as select * from ' ~ source) %}
    {{ return(copy) }}
{% endmacro %}
