version: 2

models:
  - name: blocks
    tests:
      - fsc_utils.sequence_gaps:
          name: gaps_by_chain
          partition_by: [chain]
          column_name: height
          config: {severity: warn, store_failures: true, schema: audit}
    columns:
      - name: height
        tests:
          - fsc_utils.sequence_gaps:
              name: gaps_overall
              config: {where: "chain != 'b'"}
