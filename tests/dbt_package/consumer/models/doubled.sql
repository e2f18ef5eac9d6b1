{{ config(materialized='procedure', meta={'parameter_list': 'n int'}) }}

select n * 2 as doubled, '; -- kept' as note; -- it's the end
/* of the query; */
