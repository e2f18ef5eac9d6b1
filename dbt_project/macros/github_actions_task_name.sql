{# The name that the workflow's Snowflake task had, by which dashboards know it. #}
{% macro github_actions_task_name(workflow) -%}
    'TRIGGER_' || upper({{ workflow }})
{%- endmacro %}
