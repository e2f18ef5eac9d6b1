{{ config(materialized='view') }}

-- A run that is still going, or a pause, is neither a success nor the lack of one.
with settled as (
    select
        *,
        row_number() over (partition by repo, workflow_name order by scheduled_time desc) as recency
    from {{ ref('github_actions__task_performance') }}
    where state not in ('SCHEDULED', 'EXECUTING') and outcome != 'paused'
)

select
    tasks.task_name,
    tasks.workflow_name,
    recent.scheduled_time as recent_scheduled_time,
    earlier.scheduled_time as prior_scheduled_time,
    case when recent.succeeded then 1 else 0 end + case when earlier.succeeded then 1 else 0 end as successes,
    tasks.healthy as pipeline_active,
    tasks.repo,
    tasks.is_on,
    tasks.health,
    tasks.exported_at,
    recent.conclusion,
    recent.run_url,
    recent.lag_seconds,
    recent.duration_seconds
from {{ ref('github_actions__tasks') }} as tasks
left join settled as recent
    on tasks.repo = recent.repo and tasks.workflow_name = recent.workflow_name and recent.recency = 1
left join settled as earlier
    on tasks.repo = earlier.repo and tasks.workflow_name = earlier.workflow_name and earlier.recency = 2
