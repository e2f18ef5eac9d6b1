-- Assets equal liabilities plus equity, give or take half a cent of rounding per account.
select month_end
from {{ ref('balance_sheet_usd') }}
group by month_end
having abs(sum(case when category = 'asset' then amount_usd else -amount_usd end)) > 0.005 * count(*)
