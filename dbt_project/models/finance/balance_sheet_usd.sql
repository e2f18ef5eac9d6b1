{{ config(materialized='table') }}

select
    balances.month_end,
    balances.account,
    balances.category,
    balances.amount_gbp,
    rates.rate_date,
    rates.usd_per_gbp,
    round(cast(balances.amount_gbp as decimal(28, 2)) * rates.usd_per_gbp, 2) as amount_usd
from {{ ref('stg_balances') }} as balances
left join {{ ref('month_end_rates') }} as rates on rates.month_end = balances.month_end
