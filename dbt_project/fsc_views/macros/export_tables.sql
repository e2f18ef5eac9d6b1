{# A subquery for one exported table. With the var `fsc_repo`, it has only that repo's rows. #}
{% macro exported_rows(table_name) -%}
    (select * from {{ source('fsc_ledger', table_name) }} where {{ fsc_views.is_chosen_repo() }})
{%- endmacro %}


{% macro is_chosen_repo() %}
    {% set repo = var('fsc_repo', '') | trim %}
    {% if repo and not modules.re.fullmatch('[\\w.-]+/[\\w.-]+', repo) %}
        {{ exceptions.raise_compiler_error(
            'The var fsc_repo is "' ~ repo ~ '". Write it as in fsc.toml, such as acme/polygon-models.'
        ) }}
    {% endif %}
    {{ return("lower(repo) = '" ~ repo | lower ~ "'" if repo else 'true') }}
{% endmacro %}


{# The export runs twice an hour. Once it has missed four turns, what it last said is no longer known to hold. #}
{% macro export_is_fresh() -%}
    exported_at > {{ 'sysdate()' if target.type == 'snowflake' else "timezone('UTC', now())" }} - interval '2 hours'
{%- endmacro %}


{#
    Creates the tables that no export has made yet, so that the views build now and fill by themselves.
    It is a start hook, and not each view's pre-hook, so that views on several threads cannot race to do it.
#}
{% macro prepare_export_tables() %}
    {% set tables = fsc_views.selected_export_tables() if execute else [] %}
    {% for table in tables %}
        {% set relation = api.Relation.create(table.database, table.schema, table.identifier) %}
        {% set exists = adapter.get_relation(table.database, table.schema, table.identifier) is not none %}
        {% if not exists %}
            {# Snowflake asks for the privilege to create a schema even when the schema exists. #}
            {% if not adapter.check_schema_exists(table.database, table.schema) %}
                create schema if not exists {{ relation.without_identifier() }};
            {% endif %}
            create table if not exists {{ relation }} (
                {%- for column in table.columns.values() %}
                {{ column.name }} {{ column.data_type }}{{ ',' if not loop.last }}
                {%- endfor %}
            );
        {% endif %}
        {% if table.name == 'fsc_schedules' and not (exists and fsc_views.has_chosen_rows(relation)) %}
            {{ log(
                'The fsc views are empty until an export writes schedules to ' ~ relation ~ '. If one has run, '
                ~ 'check the vars fsc_export_database, fsc_export_schema and fsc_repo.', info=true
            ) }}
        {% endif %}
    {% endfor %}
{% endmacro %}


{# The sources of this package that some selected node reads. For most dbt commands there are none. #}
{% macro selected_export_tables() %}
    {% set tables = {} %}
    {% for selected in selected_resources if selected in graph.nodes %}
        {% for parent in graph.nodes[selected].depends_on.get('nodes', []) if parent.startswith('source.fsc_views.') %}
            {% do tables.update({parent: graph.sources[parent]}) %}
        {% endfor %}
    {% endfor %}
    {{ return(tables.values() | sort(attribute='name')) }}
{% endmacro %}


{% macro has_chosen_rows(relation) %}
    {{ return(run_query('select 1 from ' ~ relation ~ ' where ' ~ fsc_views.is_chosen_repo() ~ ' limit 1') | length > 0) }}
{% endmacro %}
