{% macro text_literal(text) %}
    {% set escaped = text | replace('\\', '\\\\') if adapter.type() == 'snowflake' else text %}
    {{ return("'" ~ escaped | replace("'", "''") ~ "'") }}
{% endmacro %}
