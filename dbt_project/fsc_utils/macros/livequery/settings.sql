{# A target's block, or else dev's: production never borrows half of dev's. Top-level vars fill in the rest. #}
{% macro livequery_settings() %}
    {% set blocks = var('config', {}) %}
    {% set block = target.name if target.name in blocks else 'dev' %}
    {% set settings = dict(blocks.get(block) or {}) %}
    {% for name in ('API_INTEGRATION', 'EXTERNAL_FUNCTION_URI', 'ROLES') if settings.get(name) is none %}
        {% do settings.update({name: var(name, none)}) %}
    {% endfor %}
    {% for name in ('API_INTEGRATION', 'EXTERNAL_FUNCTION_URI') if not settings[name] %}
        {{ exceptions.raise_compiler_error(
            'LiveQuery needs vars.' ~ name ~ ' or vars.config.' ~ block ~ '.' ~ name ~ ' in dbt_project.yml.'
        ) }}
    {% endfor %}
    {# A var that holds Jinja is always text, so a list of roles may arrive as '["analyst"]'. #}
    {% set roles = fromyaml(settings.ROLES, settings.ROLES) if settings.ROLES is string and '[' in settings.ROLES else settings.ROLES %}
    {{ return(dict(settings, ROLES=[roles] if roles and roles is string else roles or [])) }}
{% endmacro %}


{# UPDATE_UDFS_AND_SPS alone is not enough: projects set it for their own functions, and have their own `core` tag. #}
{% macro livequery_is_asked_for() %}
    {{ return(execute and adapter.type() == 'snowflake' and 'fsc_utils' in invocation_args_dict.get('select', []) | join(' ')) }}
{% endmacro %}
