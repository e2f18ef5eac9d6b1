{# Looks first, because Snowflake asks for the privilege to create a schema even when the schema exists. #}
{% macro create_missing_schema(schema) %}
    {% set parts = ([target.database] + schema.replace('"', '').split('.'))[-2:] %}
    {{ return('' if adapter.check_schema_exists(*parts) else 'create schema if not exists ' ~ schema ~ ';') }}
{% endmacro %}
