models:
  - name: private_count
    description: Counts different people, or gives NULL when they are fewer than the privacy threshold.

  - name: token_recipients
    description: How many addresses received each token, hidden where they are few.
    columns:
      - name: symbol
        data_tests: [unique]
