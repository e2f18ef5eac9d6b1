select last_day(rate_date) as month_end, max_by(rate, rate_date) as rate
from {{ ref('exchange_rates') }}
group by 1
