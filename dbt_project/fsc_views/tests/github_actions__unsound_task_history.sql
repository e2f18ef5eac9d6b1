select repo, workflow_name, scheduled_time
from {{ ref('fsc_views', 'github_actions__task_history') }}
group by repo, workflow_name, scheduled_time
having count(*) > 1 or count(scheduled_time) = 0 or count(state) = 0
