{{ config(materialized='table') }}

select symbol, {{ ref('private_count') }}(to_address) as recipients
from {{ ref('token_transfers') }}
group by symbol
