{{ config(materialized='view') }}

select
    due.task_name,
    due.workflow_name,
    due.scheduled_time,
    -- Dashboards read a value here as a success, so a run that failed after a good reply has none.
    case when history.state = 'SUCCEEDED' then history.return_value end as return_value,
    due.repo,
    history.state = 'SUCCEEDED' as succeeded,
    history.state,
    history.outcome,
    history.conclusion,
    history.run_url,
    history.lag_seconds,
    history.duration_seconds
from {{ ref('github_actions__task_schedule') }} as due
inner join {{ ref('github_actions__task_history') }} as history
    on due.repo = history.repo
    and due.workflow_name = history.workflow_name
    and due.scheduled_time = history.scheduled_time
