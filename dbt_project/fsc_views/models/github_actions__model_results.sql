{{ fsc_views.gha_model_results_view() }}
