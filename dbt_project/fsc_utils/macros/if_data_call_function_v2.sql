{# A post-hook: calls `func` once, with `params` as JSON, if `target` has rows. #}
{% macro if_data_call_function_v2(func, target, params) %}
    {% set arguments = tojson({'func': func, 'target': target | string, 'params': params}) %}
    {# Inside config() the model is not built yet, so the hook that is handed back calls this macro again. #}
    {# A seed has no SQL to tell by, and no config() either. #}
    {% if not (execute and (sql or model.resource_type == 'seed')) %}
        {{ return('{{ fsc_utils.call_if_rows(' ~ tojson(arguments) ~ ') }}') }}
    {% endif %}
    {{ return(fsc_utils.call_if_rows(arguments)) }}
{% endmacro %}


{% macro call_if_rows(arguments) %}
    {% if not (execute and fsc_utils.is_on('STREAMLINE_INVOKE_STREAMS')) %}
        {{ return('') }}
    {% endif %}
    {% set request = fromjson(fsc_utils.resolve_placeholders(arguments)) %}
    {# Asked apart from the call: a planner may evaluate a constant call before the filter that guards it. #}
    {% if not run_query('select 1 from ' ~ request.target ~ ' limit 1').rows %}
        {{ log('Not calling ' ~ request.func ~ ': ' ~ request.target ~ ' has no rows', info=true) }}
        {{ return('') }}
    {% endif %}
    {% set params = tojson(request.params) %}
    {{ log('Calling ' ~ request.func ~ ' for ' ~ request.target ~ ' with ' ~ params, info=true) }}
    {% set parse = 'parse_json' if adapter.type() == 'snowflake' else 'json' %}
    {{ return('select ' ~ request.func ~ '(' ~ parse ~ '(' ~ fsc_utils.text_literal(params) ~ '))') }}
{% endmacro %}


{# Renders the likes of this.identifier within the strings of a JSON text. Other braces are data. #}
{% macro resolve_placeholders(json) %}
    {% set placeholder = '([{][{] *(?:this|target|var|env_var|ref|source)\\b(?:[^"\\\\]|\\\\.)*?[}][}])' %}
    {% set pieces = [] %}
    {% for piece in modules.re.split(placeholder, json) %}
        {% do pieces.append(piece if loop.index is odd else tojson(render(fromjson('"' ~ piece ~ '"')))[1:-1]) %}
    {% endfor %}
    {{ return(pieces | join) }}
{% endmacro %}
