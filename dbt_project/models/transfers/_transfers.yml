models:
  - name: token_transfers
    description: One row per transfer, decoded from hex. Each run merges only into the blocks that it brings.
    columns:
      - name: block_number
        data_tests: [not_null]
      - name: symbol
        data_tests: [not_null]
      - name: amount
        description: Whole tokens, as exact text.
        data_tests: [not_null]

  - name: token_totals
    description: The exact amount moved per token, summed in Python.
    columns:
      - name: token_address
        data_tests: [unique]

  - name: row_count
    description: Counts the rows of the table that it is given by name.

  - name: transfer_count
    description: What row_count returns for token_transfers.
    columns:
      - name: transfers
        data_tests: [not_null]
