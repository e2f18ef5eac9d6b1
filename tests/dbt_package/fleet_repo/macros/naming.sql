{# Every node is named schema__table. One without the two underscores gets an empty alias. #}
{% macro generate_schema_name(custom_schema_name, node) -%}
    {{ node.name.partition('__')[0] }}
{%- endmacro %}

{% macro generate_alias_name(custom_alias_name, node) -%}
    {{ node.name.partition('__')[2] }}
{%- endmacro %}
