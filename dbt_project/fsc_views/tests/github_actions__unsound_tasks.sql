{# Tests are named like the views, so that a schema__table naming macro can place their stored failures. #}
select repo, workflow_name
from {{ ref('fsc_views', 'github_actions__tasks') }}
group by repo, workflow_name
having count(*) > 1 or count(task_name) = 0 or count(workflow_schedule) = 0 or count(healthy) = 0
