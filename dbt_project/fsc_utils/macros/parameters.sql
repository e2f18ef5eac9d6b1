{# Reads `amount number(38, 2), places int default 0` into the shape of a native dbt function's arguments. #}
{% macro parse_parameters(parameter_list) %}
    {% set parameters = [] %}
    {% for entry in modules.re.findall("(?:'[^']*'|\\([^)]*\\)|[^,])+", parameter_list) if entry | trim %}
        {% set parts = modules.re.fullmatch('(?is)("[^"]+"|\\S+)\\s*(.*?)(?:\\s*\\bdefault\\s+(.+))?', entry | trim) %}
        {% do parameters.append({'name': parts[1], 'data_type': parts[2], 'default_value': parts[3]}) %}
    {% endfor %}
    {{ return(parameters) }}
{% endmacro %}


{# Snowflake tells overloads apart by their types, so drop, grant and comment must list them. #}
{% macro signature(name, parameter_list) %}
    {{ return(name ~ '(' ~ fsc_utils.parse_parameters(parameter_list) | map(attribute='data_type') | join(', ') ~ ')') }}
{% endmacro %}
