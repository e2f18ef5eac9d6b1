{# A pre-hook: names the model in Snowflake's query history. It renders nothing, and does nothing elsewhere. #}
{% macro set_query_tag() %}
    {% if execute and adapter.type() == 'snowflake' %}
        {% set tag = {'project': project_name, 'model': model.name, 'invocation_id': invocation_id, 'dbt_tags': []} %}
        {# Snowflake refuses a tag of over 2,000 characters, which must not fail the model. #}
        {% for name in model.get('tags', []) %}
            {% if tojson(tag) | length + tojson(name) | length + ', ' | length <= 2000 %}
                {% do tag.dbt_tags.append(name) %}
            {% endif %}
        {% endfor %}
        {% do run_query('alter session set query_tag = ' ~ fsc_utils.text_literal(tojson(tag))) %}
    {% endif %}
    {{ return('') }}
{% endmacro %}
