{{ config(
    materialized='incremental',
    incremental_strategy='merge',
    unique_key=['block_number', 'log_index'],
    incremental_predicates=['dynamic_range_predicate', 'block_number'],
    pre_hook='{{ fsc_utils.create_udfs() }}',
) }}

with logs as (
    select * from {{ ref('transfer_logs') }}
    {% if is_incremental() %}
    -- By load time, not by block: an old block can arrive late.
    where loaded_at >= (select coalesce(max(loaded_at), cast('1970-01-01' as timestamp)) from {{ this }})
    {% endif %}
),

tokens as (
    select
        token_address,
        -- The text starts after 0x and two words, its offset and its length.
        utils.udf_hex_to_string(substr(symbol_hex, 131)) as symbol,
        cast(utils.udf_hex_to_int(decimals_hex) as integer) as decimals
    from {{ ref('tokens') }}
),

decoded as (
    select
        cast(utils.udf_hex_to_int(block_hex) as bigint) as block_number,
        log_index,
        token_address,
        '0x' || right(from_topic, 40) as from_address,
        '0x' || right(to_topic, 40) as to_address,
        utils.udf_hex_to_int(amount_hex) as raw_amount,
        loaded_at
    from logs
    qualify row_number() over (partition by block_hex, log_index order by loaded_at desc) = 1
)

select
    decoded.*,
    tokens.symbol,
    utils.udf_decimal_adjust(decoded.raw_amount, tokens.decimals) as amount
from decoded
left join tokens on tokens.token_address = decoded.token_address
