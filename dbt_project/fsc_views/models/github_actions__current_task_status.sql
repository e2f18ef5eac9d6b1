{{ fsc_views.gha_task_current_status_view() }}
