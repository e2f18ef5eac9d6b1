{{ config(
    materialized='procedure',
    docs=fsc_utils.docs_colour('procedure'),
    meta={'parameter_list': 'table_name varchar'},
) }}

select count(*) as row_count
from {{ 'identifier(:table_name)' if target.type == 'snowflake' else 'query_table(table_name)' }}
