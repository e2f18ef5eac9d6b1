version: 2

sources:
  - name: fsc_ledger
    description: What the warehouse_export job writes. Every time is UTC.
    database: "{{ var('fsc_export_database', target.database) }}"
    schema: "{{ var('fsc_export_schema', 'github_actions') }}"
    tables:
      - name: fsc_slots
        description: One row for each time that a workflow was due, or was started by hand.
        columns:
          - {name: repo, data_type: varchar}
          - {name: workflow, data_type: varchar}
          - {name: due_at, data_type: datetime}
          - {name: cause, data_type: varchar}
          - {name: state, data_type: varchar}
          - {name: is_open, data_type: boolean}
          - {name: reason, data_type: varchar}
          - {name: missed, data_type: boolean}
          - {name: sent_at, data_type: datetime}
          - {name: http_status, data_type: bigint}
          - {name: run_id, data_type: bigint}
          - {name: run_url, data_type: varchar}
          - {name: attempt, data_type: bigint}
          - {name: started_at, data_type: datetime}
          - {name: ended_at, data_type: datetime}
          - {name: conclusion, data_type: varchar}
          - {name: lag_seconds, data_type: double}
          - {name: duration_seconds, data_type: double}
          - {name: revision, data_type: bigint}
      - name: fsc_schedules
        description: One row for each schedule, with its health at the time of the export.
        columns:
          - {name: repo, data_type: varchar}
          - {name: workflow, data_type: varchar}
          - {name: schedule, data_type: varchar}
          - {name: is_on, data_type: boolean}
          - {name: healthy, data_type: boolean}
          - {name: health, data_type: varchar}
          - {name: exported_at, data_type: datetime}
      - name: fsc_model_results
        description: One row for each model, seed or snapshot that a run has come to, with dbt's latest result.
        columns:
          - {name: repo, data_type: varchar}
          - {name: relation, data_type: varchar}
          - {name: status, data_type: varchar}
          - {name: seconds, data_type: double}
          - {name: finished_at, data_type: datetime}
          - {name: last_built_at, data_type: datetime}
          - {name: workflow, data_type: varchar}
          - {name: run_url, data_type: varchar}
          - {name: exported_at, data_type: datetime}
