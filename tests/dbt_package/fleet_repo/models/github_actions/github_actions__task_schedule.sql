{{ config(materialized='view', tags=['gha_tasks']) }}

{{ fsc_views.gha_task_schedule_view() }}
