{#
    Each macro is the whole body of a view. They build on one another as subqueries, and never through ref(),
    so a project may give its models any names and leave any of them out.
#}

{% macro gha_tasks_view() %}
select
    workflow as workflow_name,
    {{ fsc_views.task_name() }} as task_name,
    schedule as workflow_schedule,
    repo,
    is_on,
    schedules.healthy and {{ fsc_views.export_is_fresh() }} as healthy,
    case when {{ fsc_views.export_is_fresh() }} then schedules.health else 'unknown' end as health,
    exported_at
from {{ fsc_views.exported_rows('fsc_schedules') }} as schedules
{% endmacro %}


{% macro gha_task_history_view() %}
select
    {{ fsc_views.task_name() }} as task_name,
    due_at as scheduled_time,
    sent_at as query_start_time,
    ended_at as completed_time,
    case
        when slots.state in ('waiting', 'planned') then 'SCHEDULED'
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
    duration_seconds,
    {#- A Snowflake task lived beside the views, and dashboards filter on its place. #}
    upper('{{ dbt.escape_single_quotes(this.database) }}') as database_name,
    upper('{{ dbt.escape_single_quotes(this.schema) }}') as schema_name
from {{ fsc_views.exported_rows('fsc_slots') }} as slots
{% endmacro %}


{% macro gha_task_schedule_view() %}
select task_name, workflow_name, workflow_schedule, scheduled_time, repo
from {{ fsc_views.scheduled_slots() }} as slots
{% endmacro %}


{% macro gha_task_performance_view() %}
select
    task_name,
    workflow_name,
    scheduled_time,
    {#- Dashboards read a value here as a success, so a run that failed after a good reply has none. #}
    case when state = 'SUCCEEDED' then slots.return_value end as return_value,
    repo,
    state = 'SUCCEEDED' as succeeded,
    state,
    outcome,
    conclusion,
    run_url,
    lag_seconds,
    duration_seconds
from {{ fsc_views.scheduled_slots() }} as slots
{% endmacro %}


{% macro gha_task_current_status_view() %}
{#- A run that is still going, or a pause, is neither a success nor the lack of one. #}
with settled as (
    select
        *,
        row_number() over (partition by repo, workflow_name order by scheduled_time desc) as recency
    from ({{ fsc_views.gha_task_performance_view() | indent(8) }}    ) as performance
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
    recent.duration_seconds,
    {#- Some versions of Flipside's view have these three in place of the last two slots. #}
    recent.scheduled_time,
    recent.return_value,
    recent.succeeded as was_successful
from ({{ fsc_views.gha_tasks_view() | indent(4) }}) as tasks
left join settled as recent
    on tasks.repo = recent.repo and tasks.workflow_name = recent.workflow_name and recent.recency = 1
left join settled as earlier
    on tasks.repo = earlier.repo and tasks.workflow_name = earlier.workflow_name and earlier.recency = 2
{% endmacro %}


{% macro gha_model_results_view() %}
select
    repo,
    relation as relation_name,
    status,
    finished_at,
    seconds as duration_seconds,
    last_built_at,
    workflow as workflow_name,
    run_url,
    exported_at
from {{ fsc_views.exported_rows('fsc_model_results') }} as results
{% endmacro %}


{# A subquery for the history of today's schedules, without the runs that were started by hand. #}
{% macro scheduled_slots() -%}
(
    select history.*, schedules.schedule as workflow_schedule
    from ({{ fsc_views.gha_task_history_view() | indent(8) }}    ) as history
    inner join {{ fsc_views.exported_rows('fsc_schedules') }} as schedules
        on history.repo = schedules.repo and history.workflow_name = schedules.workflow
    where history.cause not in ('manual', 'backfill')
)
{%- endmacro %}


{# The name that the workflow's Snowflake task had, by which dashboards know it. #}
{% macro task_name() -%}
    'TRIGGER_' || upper(workflow)
{%- endmacro %}
