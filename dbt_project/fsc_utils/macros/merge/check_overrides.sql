{#
    dbt-duckdb never calls get_merge_sql, so a project that overrides only that, as Snowflake needs, would send
    the marker to DuckDB as SQL. No macro of ours runs in that case, which is why this is a start hook.
#}
{% macro check_duckdb_merge_overrides() %}
    {% set own_macros = context.get(project_name, {}) %}
    {% for selected in (selected_resources if execute else []) if selected in graph.nodes %}
        {% set node = graph.nodes[selected] %}
        {% set needed = {
            'merge': ['duckdb__get_merge_sql'],
            'default': ['duckdb__get_merge_sql', 'duckdb__get_incremental_default_sql'],
        }.get(node.config.get('incremental_strategy') or 'default', []) %}
        {% set missing = needed | reject('in', own_macros) | join(' and ') %}
        {% set is_ranged = 'dynamic_range_predicate' in (node.config.get('incremental_predicates') or []) %}
        {% if missing and is_ranged and node.config.materialized == 'incremental' and flags.WHICH in ('run', 'build') %}
            {{ exceptions.raise_compiler_error(
                node.name ~ ' uses dynamic_range_predicate, and on DuckDB that needs ' ~ missing
                ~ ' among the macros of ' ~ project_name ~ '. Add what is missing:\n' ~ fsc_utils.duckdb_merge_overrides()
            ) }}
        {% endif %}
    {% endfor %}
    {{ return('') }}
{% endmacro %}


{% macro duckdb_merge_overrides() %}{% raw %}
{% macro duckdb__get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates=none) %}
    {{ return(fsc_utils.get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates)) }}
{% endmacro %}

{% macro duckdb__get_incremental_default_sql(arg_dict) %}
    {{ return(fsc_utils.duckdb_default_strategy_sql(arg_dict)) }}
{% endmacro %}
{% endraw %}{% endmacro %}
