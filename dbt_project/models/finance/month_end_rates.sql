with months as (
    select distinct month_end from {{ ref('stg_balances') }}
)

-- Markets close for days, not weeks. An older rate means a stalled feed, which should fail a test.
select months.month_end, rates.rate_date, rates.usd_per_gbp
from months
left join {{ ref('stg_dollar_rates') }} as rates
    on rates.rate_date between months.month_end - 7 and months.month_end
qualify row_number() over (partition by months.month_end order by rates.rate_date desc) = 1
