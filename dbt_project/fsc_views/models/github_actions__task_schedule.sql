{{ fsc_views.gha_task_schedule_view() }}
