{% materialization udf, default %}
    {{ return(fsc_utils.materialize_routine('udf')) }}
{% endmaterialization %}


{% materialization udaf, default %}
    {{ return(fsc_utils.materialize_routine('udaf')) }}
{% endmaterialization %}


{% materialization procedure, default %}
    {{ return(fsc_utils.materialize_routine('procedure')) }}
{% endmaterialization %}


{% macro materialize_routine(kind) %}
    {# Earlier versions know no relation that is a function. #}
    {% if dbt_version.split('.')[:2] | map('int') | list < [1, 11] %}
        {{ exceptions.raise_compiler_error(
            'The ' ~ kind ~ ' materialization needs dbt 1.11 or later, and this is dbt ' ~ dbt_version ~ '.'
        ) }}
    {% endif %}
    {% set relation = this.incorporate(type='function') %}
    {% call fsc_utils.between_hooks() %}
        {% do adapter.dispatch('create_routine', 'fsc_utils')(kind, relation, {
            'parameter_list': fsc_utils.setting('parameter_list') or '',
            'returns': fsc_utils.setting('returns'),
            'description': fsc_utils.setting('description') or model.description,
        }) %}
    {% endcall %}
    {{ return({'relations': [relation]}) }}
{% endmacro %}


{% macro between_hooks() %}
    {{ run_hooks(pre_hooks, inside_transaction=false) }}
    {{ run_hooks(pre_hooks, inside_transaction=true) }}
    {{ caller() }}
    {{ run_hooks(post_hooks, inside_transaction=true) }}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}
{% endmacro %}


{# dbt is moving custom settings under `meta`; models may use either place. #}
{% macro setting(name) %}
    {{ return((model.config.get('meta') or {}).get(name) or config.get(name)) }}
{% endmacro %}


{# dbt reads a node's colour while parsing, before any materialization runs, so the model has to ask for it. #}
{% macro docs_colour(materialization) %}
    {% set colours = {'udf': '#7b5cd6', 'udaf': '#c2479b', 'procedure': '#c9701a', 'procedure_output': '#2e8b6a'} %}
    {{ return({'node_color': colours[materialization]}) }}
{% endmacro %}
