{% set empty = ref('nothing_pending') %}

select 1 as block

{% for relation in ([this, empty] if execute else []) %}
    {% set call_sql %}
        {{ fsc_utils.if_data_call_function_v2(
            func='note_call',
            target=relation.schema ~ '.' ~ relation.identifier,
            params={'asked_by': '{{this.identifier}}', 'about': relation.identifier},
        ) }}
    {% endset %}
    {% do run_query(call_sql) %}
{% endfor %}
