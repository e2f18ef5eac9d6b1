{# Reads `amount number(38, 2), places int default 0` into the shape of a native dbt function's arguments. #}
{% macro parse_parameters(parameter_list) %}
    {% set parameters = [] %}
    {% for entry in modules.re.findall("(?:'[^']*'|\\([^)]*\\)|[^,])+", parameter_list) if entry | trim %}
        {% set mode_first = modules.re.match('(?i)(in|out|inout)\\s+("[^"]+"|[\\w$]+)\\s+(?!default\\b)\\w', entry | trim) %}
        {% if mode_first and mode_first[1] | lower == 'in' %}
            {{ exceptions.raise_compiler_error('Leave out the IN before the parameter ' ~ mode_first[2] ~ '.') }}
        {% elif mode_first %}
            {{ fsc_utils.refuse_output_parameter(mode_first[2]) }}
        {% endif %}
        {# Snowflake writes the mode after the name. #}
        {% set parts = modules.re.fullmatch(
            '(?is)("[^"]+"|\\S+)\\s*(?:(in|out)(?:put)?\\s+)?(.*?)(?:\\s*\\bdefault\\s+(.+))?', entry | trim
        ) %}
        {% do parameters.append({
            'name': parts[1], 'is_output': parts[2] | lower == 'out', 'data_type': parts[3], 'default_value': parts[4],
        }) %}
    {% endfor %}
    {{ return(parameters) }}
{% endmacro %}


{% macro refuse_output_parameter(name) %}
    {{ exceptions.raise_compiler_error(
        'The parameter ' ~ name ~ ' is an OUT parameter, which no model can read.'
        ~ ' Remove it from parameter_list, and return its value from the body.'
    ) }}
{% endmacro %}


{# Snowflake tells overloads apart by their types, so drop, grant and comment must list them. #}
{% macro signature(name, parameter_list) %}
    {{ return(name ~ '(' ~ fsc_utils.parse_parameters(parameter_list) | map(attribute='data_type') | join(', ') ~ ')') }}
{% endmacro %}
