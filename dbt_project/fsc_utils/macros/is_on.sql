{# A var that came from the environment is text, and the text "false" must not count as true. #}
{% macro is_on(name) %}
    {{ return(var(name, false) | string | trim | lower == 'true') }}
{% endmacro %}
