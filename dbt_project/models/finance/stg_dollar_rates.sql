select rate_date, rate as usd_per_gbp
from {{ source('markets', 'exchange_rates') if var('RAW_DATABASE', none) else ref('exchange_rates') }}
where base_currency = 'GBP' and quote_currency = 'USD' and rate is not null
