# Descriptions of the views that the fsc_views package builds. docs/warehouse.md explains their columns.
models:
  - name: github_actions__tasks
    description: One row for each schedule.
  - name: github_actions__task_history
    description: One row for each slot, including runs started by hand and workflows that were removed.
  - name: github_actions__task_schedule
    description: One row for each time that a current schedule has been due.
  - name: github_actions__task_performance
    description: What became of each row of github_actions__task_schedule.
  - name: github_actions__current_task_status
    description: One row for each schedule, with its last two slots that have ended and were not paused.
  - name: github_actions__model_results
    description: One row for each model, with dbt's latest result for it.
