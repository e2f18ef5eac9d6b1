{{ config(materialized='view', pre_hook='{{ github_actions_create_sources() }}') }}

select
    workflow as workflow_name,
    {{ github_actions_task_name('workflow') }} as task_name,
    schedule as workflow_schedule,
    repo,
    is_on,
    healthy,
    health,
    exported_at
from {{ source('fsc_ledger', 'fsc_schedules') }}
