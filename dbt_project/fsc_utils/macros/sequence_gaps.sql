{# Each row whose value is not one more than the previous. `gap` counts the missing values, and is -1 for a repeat. #}
{% test sequence_gaps(model, partition_by, column_name) %}
    {% if not column_name %}
        {{ exceptions.raise_compiler_error('sequence_gaps needs a column_name, or a place under a column.') }}
    {% endif %}
    {% set partitions = [partition_by] if partition_by is string and partition_by else partition_by or [] %}
    {% set previous -%}
        lag({{ column_name }}) over ({{ 'partition by ' ~ partitions | join(', ') if partitions }} order by {{ column_name }})
    {%- endset %}
    select *
    from (
        select
            {%- for partition in partitions %}
            {{ partition }},
            {%- endfor %}
            {{ previous }} as prev_{{ modules.re.findall('\\w+', column_name) | join('_') }},
            {{ column_name }},
            ({{ column_name }}) - {{ previous }} - 1 as gap
        from {{ model }}
    ) as steps
    where gap != 0
{% endtest %}
