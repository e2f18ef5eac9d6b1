{{ fsc_views.gha_task_performance_view() }}
