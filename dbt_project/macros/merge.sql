{# dbt lets only the root project replace its merge. Snowflake calls the first of these, DuckDB the others. #}
{% macro get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates=none) %}
    {{ return(fsc_utils.get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates)) }}
{% endmacro %}

{% macro duckdb__get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates=none) %}
    {{ return(fsc_utils.get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates)) }}
{% endmacro %}

{% macro duckdb__get_incremental_default_sql(arg_dict) %}
    {{ return(fsc_utils.duckdb_default_strategy_sql(arg_dict)) }}
{% endmacro %}
