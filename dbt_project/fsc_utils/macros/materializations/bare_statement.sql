{# The code from its first word to its last: without comments around it, or a closing semicolon. #}
{% macro bare_statement(code) %}
    {% set on_snowflake = adapter.type() == 'snowflake' %}
    {% set comment = '--[^\\n]*|/\\*.*?\\*/' ~ ('|//[^\\n]*' if on_snowflake else '') %}
    {% set text = "'(?:[^'\\\\]|\\\\.)*'" if on_snowflake else "'[^']*'" %}
    {% set token = '(?s)' ~ comment ~ '|(' ~ text ~ '|"[^"]*"|[$][$].*?[$][$]|\\w+|[^\\s;])' %}
    {% set words = [] %}
    {% for found in modules.re.finditer(token, code) if found[1] %}
        {% do words.append(found) %}
    {% endfor %}
    {{ return(code[words[0].start():words[-1].end()] if words else '') }}
{% endmacro %}
