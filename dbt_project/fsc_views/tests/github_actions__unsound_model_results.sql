select repo, relation_name
from {{ ref('fsc_views', 'github_actions__model_results') }}
group by repo, relation_name
having count(*) > 1 or count(status) = 0
