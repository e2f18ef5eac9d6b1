{{ config(materialized='view', tags=['gha_tasks']) }}

{{ fsc_views.gha_tasks_view() }}
