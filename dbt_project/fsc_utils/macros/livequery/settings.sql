{# A target's block is taken whole, so that production never borrows half of dev's. #}
{% macro livequery_settings() %}
    {% set blocks = var('config', {}) %}
    {% set block = target.name if target.name in blocks else 'dev' %}
    {% set settings = blocks.get(block) or {} %}
    {% for name in ('API_INTEGRATION', 'EXTERNAL_FUNCTION_URI') if not settings.get(name) %}
        {{ exceptions.raise_compiler_error('LiveQuery needs vars.config.' ~ block ~ '.' ~ name ~ ' in dbt_project.yml.') }}
    {% endfor %}
    {{ return(settings) }}
{% endmacro %}


{# UPDATE_UDFS_AND_SPS alone is not enough: projects set it for their own functions, and have their own `core` tag. #}
{% macro livequery_is_asked_for() %}
    {{ return(execute and adapter.type() == 'snowflake' and 'fsc_utils' in invocation_args_dict.get('select', []) | join(' ')) }}
{% endmacro %}
