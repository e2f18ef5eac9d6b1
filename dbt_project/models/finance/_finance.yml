# Read when the var RAW_DATABASE names their database. Until then, seeds stand in for them.
sources:
  - name: accounting
    database: "{{ var('RAW_DATABASE', 'raw') }}"
    config:
      enabled: "{{ (var('RAW_DATABASE', '') != '') | as_bool }}"
    tables:
      - name: balances
  - name: markets
    database: "{{ var('RAW_DATABASE', 'raw') }}"
    config:
      enabled: "{{ (var('RAW_DATABASE', '') != '') | as_bool }}"
    tables:
      - name: exchange_rates

models:
  - name: stg_balances
    description: Each account's balance in pounds at the end of each month.
    columns:
      - name: category
        data_tests:
          - accepted_values:
              arguments:
                values: [asset, liability, equity]

  - name: stg_dollar_rates
    description: Dollars per pound, for each day that has a rate.
    columns:
      - name: rate_date
        data_tests: [unique]

  - name: month_end_rates
    description: The last rate on or before each month's end, if it is at most a week old.
    columns:
      - name: usd_per_gbp
        data_tests: [not_null]

  - name: balance_sheet_usd
    description: The monthly balance sheet in pounds and in dollars.
    columns:
      - name: amount_usd
        data_tests: [not_null]
