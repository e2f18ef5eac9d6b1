{# Before the first export, create its tables empty, so that the views build now and fill by themselves. #}
{% macro github_actions_create_sources() %}
    {% for table in (graph.sources.values() if execute else []) if table.source_name == 'fsc_ledger' %}
        {% if adapter.get_relation(table.database, table.schema, table.identifier) is none %}
            {% set relation = api.Relation.create(table.database, table.schema, table.identifier) %}
            create schema if not exists {{ relation.without_identifier() }};
            create table if not exists {{ relation }} (
                {% for column in table.columns.values() %}
                    {{ column.name }} {{ column.data_type }}{{ ',' if not loop.last }}
                {% endfor %}
            );
        {% endif %}
    {% endfor %}
{% endmacro %}
