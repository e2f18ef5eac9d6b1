seeds:
  - name: transfer_logs
    description: Made-up transfer events, in hex as a node returns them.
  - name: tokens
    description: Made-up tokens, with each contract's raw answer to symbol() and decimals().
  - name: balances
    description: Made-up closing balances in pounds.
    config:
      column_types:
        amount_gbp: decimal(18, 2)
  - name: exchange_rates
    description: Made-up daily rates. January and February end on a Saturday, which has no dollar rate.
    config:
      column_types:
        rate: decimal(18, 6)
