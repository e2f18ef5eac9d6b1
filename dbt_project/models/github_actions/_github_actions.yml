version: 2

# The tests check that the data is sound. A failing workflow fails none: the health sensor tells of that.
models:
  - name: github_actions__tasks
    description: One row for each schedule.
    data_tests:
      - github_actions_one_row_per:
          name: github_actions_tasks_are_unique
          arguments: {columns: [repo, workflow_name]}
    columns:
      - name: task_name
        description: TRIGGER_ and the workflow's name in capitals. Unique only together with repo.
        data_tests: [not_null]
      - name: workflow_schedule
        description: The cron, with its zone unless that is UTC. Several rows are joined by semicolons.
        data_tests: [not_null]

  - name: github_actions__task_history
    description: One row for each slot, including runs started by hand and workflows that were removed.
    data_tests:
      - github_actions_one_row_per:
          name: github_actions_slots_are_unique
          arguments: {columns: [repo, workflow_name, scheduled_time]}
    columns:
      - name: query_start_time
        description: When the dispatch was sent.
      - name: completed_time
        description: When the run ended.
      - name: state
        description: SUCCEEDED only when the run succeeded. The outcome column has the ledger's finer word.
        data_tests: [not_null]
      - name: return_value
        description: The HTTP status of GitHub's reply to the dispatch.

  - name: github_actions__task_schedule
    description: One row for each time that a current schedule has been due.
    columns:
      - name: scheduled_time
        data_tests: [not_null]

  - name: github_actions__task_performance
    description: What became of each row of github_actions__task_schedule.
    columns:
      - name: return_value
        description: The HTTP status of GitHub's reply, but only where the run succeeded.
      - name: succeeded
        data_tests: [not_null]

  - name: github_actions__current_task_status
    description: One row for each schedule, with its last two slots that have ended and were not paused.
    data_tests:
      - github_actions_one_row_per:
          name: github_actions_statuses_are_unique
          arguments: {columns: [repo, workflow_name]}
    columns:
      - name: successes
        description: How many of those two slots had a run that succeeded.
        data_tests:
          - accepted_values:
              name: github_actions_successes_are_out_of_two
              arguments: {values: [0, 1, 2], quote: false}
      - name: pipeline_active
        description: The verdict of fsc status at exported_at. A paused schedule is not unhealthy.
        data_tests: [not_null]
