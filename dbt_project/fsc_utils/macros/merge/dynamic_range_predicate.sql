{# Gives `(column between 1 and 5 or column between 90 and 95)` for the values that `source` holds. #}
{% macro dynamic_range_predicate(source, column, output_alias="", max_terms=50, predicate_column=none) %}
    {% set column = column or predicate_column %}
    {% if not column %}
        {{ exceptions.raise_compiler_error('dynamic_range_predicate needs a column as its second argument.') }}
    {% endif %}
    {% if not execute %}
        {{ return('(true)') }}
    {% endif %}
    {% set batch = fsc_utils.query_ranges(source, column, max_terms) %}
    {{ return(fsc_utils.render_ranges(fsc_utils.qualify_columns(column, output_alias), batch.ranges, batch.has_null)) }}
{% endmacro %}


{% macro render_ranges(column, ranges, or_null) %}
    {% set terms = [] %}
    {% for low, high in ranges %}
        {% do terms.append(column ~ ' between ' ~ low ~ ' and ' ~ high) %}
    {% endfor %}
    {% if or_null %}
        {% do terms.append(column ~ ' is null') %}
    {% endif %}
    {{ return('(' ~ (terms | join(' or ') or 'false') ~ ')') }}
{% endmacro %}


{# Cuts the sorted values at their widest gaps, which is the same as joining the nearest ranges. #}
{% macro query_ranges(source, column, max_terms=50) %}
    {% set rows = run_query(
        "
        with batch as (
            select distinct " ~ column ~ " as point from " ~ source ~ "
        ),

        -- By way of text, so that any type gets as far as the check that names it.
        numbered as (
            select point, coalesce(
                try_cast(cast(point as varchar) as decimal(38, 0)),
                datediff('day', cast('1970-01-01' as date), try_cast(cast(point as varchar) as date))
            ) as ordinal
            from batch
        ),

        gaps as (
            select point, coalesce(ordinal - lag(ordinal) over (order by point), 0) as gap from numbered
        ),

        cuts as (
            select point, gap > 1 and row_number() over (order by gap desc, point) < " ~ max_terms | int ~ " as is_cut
            from gaps
        ),

        grouped as (
            select point, sum(case when is_cut then 1 else 0 end) over (order by point) as term from cuts
        )

        select min(point), max(point) from grouped group by term, point is null order by 1
        "
    ).rows %}
    {% set ranges = [] %}
    {% for low, high in rows if low is not none %}
        {% do ranges.append((fsc_utils.range_bound(low, column), fsc_utils.range_bound(high, column))) %}
    {% endfor %}
    {{ return({'ranges': ranges, 'has_null': rows | length > ranges | length}) }}
{% endmacro %}


{% macro range_bound(value, column) %}
    {% if value is number and modules.re.fullmatch('-?[0-9]+', value | string) %}
        {{ return(value | string) }}
    {% elif value.isocalendar is defined and value.hour is undefined %}
        {{ return("'" ~ value ~ "'") }}
    {% endif %}
    {{ exceptions.raise_compiler_error(
        'dynamic_range_predicate takes integers and dates, but ' ~ column ~ ' holds '
        ~ ('text' if value is string else value) ~ '. Cast it, as in block_timestamp::date.'
    ) }}
{% endmacro %}
