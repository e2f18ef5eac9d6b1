version: 2

sources:
  - name: github_actions
    tables:
      - name: workflows

models:
  - name: github_actions__current_task_status
    columns:
      - name: PIPELINE_ACTIVE
        tests:
          - accepted_values: {name: github_actions__inactive, values: [true], quote: false}
      - name: SUCCESSES
        tests:
          - accepted_values: {name: github_actions__short_of_two, values: [2], quote: false}
