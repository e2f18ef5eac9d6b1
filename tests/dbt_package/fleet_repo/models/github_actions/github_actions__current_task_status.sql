{{ config(materialized='view', tags=['gha_tasks']) }}

{{ fsc_views.gha_task_current_status_view() }}
