{{ config(materialized='view') }}

select
    tasks.task_name,
    tasks.workflow_name,
    tasks.workflow_schedule,
    history.scheduled_time,
    tasks.repo
from {{ ref('github_actions__tasks') }} as tasks
inner join {{ ref('github_actions__task_history') }} as history
    on tasks.repo = history.repo and tasks.workflow_name = history.workflow_name
where history.cause != 'manual'
