{{ fsc_views.gha_task_history_view() }}
