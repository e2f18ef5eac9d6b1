{{ config(materialized='table', tags=["it's", 'x' * 2000, 'core']) }}

select chain, height
from (
    values ('a', 1), ('a', 2), ('a', 5), ('a', null), ('b', 6), ('b', 7), ('b', 7), ('c', 3), ('c', 4)
) as given (chain, height)
