select month_end, account, category, amount_gbp
from {{ source('accounting', 'balances') if var('RAW_DATABASE', none) else ref('balances') }}
