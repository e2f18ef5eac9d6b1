{{ fsc_views.gha_tasks_view() }}
