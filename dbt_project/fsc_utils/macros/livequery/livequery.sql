{# Runs the model's statements as they stand. They name their own schemas, whatever the project's naming rules. #}
{% materialization livequery, default %}
    {% if fsc_utils.livequery_is_asked_for() %}
        {% call statement('main') %}{{ sql }}{% endcall %}
    {% else %}
        {{ log('LiveQuery is deployed only on Snowflake, and only when --select names fsc_utils', info=true) }}
        {% call noop_statement('main', 'NOT DEPLOYED') %}{% endcall %}
    {% endif %}
    {{ return({'relations': []}) }}
{% endmaterialization %}
