{# Calls `func` once, with `params` as JSON, if `target` has rows: as a post-hook, or as SQL for run_query. #}
{% macro if_data_call_function_v2(func, target, params) %}
    {% set arguments = tojson({'func': func, 'target': target | string, 'params': params}) %}
    {# Inside config() the model is not built yet, so the hook that is handed back does the work later. #}
    {% if not execute %}
        {{ return('{{ fsc_utils.call_if_rows(' ~ tojson(arguments) ~ ') }}') }}
    {% endif %}
    {# A model has its SQL only once it is compiled. A seed has none, but no body to be called from either. #}
    {% set is_hook = sql or model.resource_type == 'seed' %}
    {% set statement = fsc_utils.call_if_rows(arguments) if is_hook else fsc_utils.guarded_call(arguments) %}
    {# Snowflake refuses an empty statement. #}
    {{ return(statement or 'select null as not_called') }}
{% endmacro %}


{% macro call_if_rows(arguments) %}
    {% if not (execute and fsc_utils.is_on('STREAMLINE_INVOKE_STREAMS')) %}
        {{ return('') }}
    {% endif %}
    {% set request = fromjson(fsc_utils.resolve_placeholders(arguments)) %}
    {# Asked apart from the call, so that the log can say whether it was made. #}
    {% if not run_query('select 1 from ' ~ request.target ~ ' limit 1').rows %}
        {{ log('Not calling ' ~ request.func ~ ': ' ~ request.target ~ ' has no rows', info=true) }}
        {{ return('') }}
    {% endif %}
    {% set params = tojson(request.params) %}
    {{ log('Calling ' ~ request.func ~ ' for ' ~ request.target ~ ' with ' ~ params, info=true) }}
    {{ return(fsc_utils.select_call(request.func, fsc_utils.text_literal(params))) }}
{% endmacro %}


{# For a model's body. It queries and logs nothing, because dbt also evaluates config()'s arguments at this stage. #}
{% macro guarded_call(arguments) %}
    {% if not fsc_utils.is_on('STREAMLINE_INVOKE_STREAMS') %}
        {{ return('') }}
    {% endif %}
    {% set request = fromjson(fsc_utils.resolve_placeholders(arguments)) %}
    {% if fsc_utils.is_this_model(request.target) and load_cached_relation(this) is none %}
        {{ return('') }}
    {% endif %}
    {# The argument comes from the row: a planner may evaluate a constant call before a filter that guards it. #}
    {% set first_row = 'select ' ~ fsc_utils.text_literal(tojson(request.params)) ~ ' as params from ' ~ request.target ~ ' limit 1' %}
    {{ return(fsc_utils.select_call(request.func, 'params') ~ ' from (' ~ first_row ~ ') as first_row') }}
{% endmacro %}


{% macro select_call(func, json_text) %}
    {{ return('select ' ~ func ~ '(' ~ ('parse_json' if adapter.type() == 'snowflake' else 'json') ~ '(' ~ json_text ~ '))') }}
{% endmacro %}


{% macro is_this_model(name) %}
    {% set own_name = '.' ~ this | string | replace('"', '') | lower %}
    {{ return(model.resource_type == 'model' and own_name.endswith('.' ~ name | replace('"', '') | trim | lower)) }}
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
