{# Turns `cast(seen_at as date)` into `cast(alias.seen_at as date)`: in a merge, a bare name is ambiguous. #}
{% macro qualify_columns(expression, alias) %}
    {% if not alias %}
        {{ return(expression) }}
    {% endif %}
    {% set not_columns = [
        "'[^']*'",
        "interval\\s+(?:\\d+|'\\d+')\\s*[a-z]+",
        '(?:::|\\bas\\b)\\s*\\w+',
        '(?:date_?(?:trunc|part|add|diff)|extract)\\s*\\(\\s*[a-z]+',
        '\\w+\\s*\\(',
        '\\d\\w*',
        '(?:and|case|else|end|from|interval|is|not|null|or|then|when)\\b',
        "date\\s*(?=')",
    ] %}
    {% set token = '(?i)(' ~ not_columns | join('|') ~ ')|((?:"[^"]+"|[\\w$]+)(?::\\w[\\w.]*)?)|([\\s\\S])' %}
    {% set pieces = [] %}
    {% for kept, column, other in modules.re.findall(token, expression) %}
        {% do pieces.append(alias ~ '.' ~ column if column else kept ~ other) %}
    {% endfor %}
    {{ return(pieces | join) }}
{% endmacro %}
