{{ config(materialized='view') }}

{# That model creates the source if no export has yet. #}
-- depends_on: {{ ref('github_actions__tasks') }}

select
    {{ github_actions_task_name('workflow') }} as task_name,
    due_at as scheduled_time,
    sent_at as query_start_time,
    ended_at as completed_time,
    case
        when slots.state = 'waiting' then 'SCHEDULED'
        when is_open then 'EXECUTING'
        when slots.state = 'succeeded' then 'SUCCEEDED'
        when slots.state in ('failed', 'refused') then 'FAILED'
        when slots.state = 'cancelled' then 'CANCELLED'
        when slots.state = 'lost' then 'UNKNOWN'
        when slots.state in ('skipped', 'paused', 'too_late', 'superseded', 'overlapped') then 'SKIPPED'
    end as state,
    http_status as return_value,
    repo,
    workflow as workflow_name,
    cause,
    slots.state as outcome,
    reason,
    conclusion,
    run_url,
    attempt,
    lag_seconds,
    duration_seconds
from {{ source('fsc_ledger', 'fsc_slots') }} as slots
