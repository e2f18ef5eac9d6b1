# For `dagster dev`, or for a team's own deployment. Dagster keys its switches by these names: keep them.
load_from:
  - python_module:
      location_name: scheduler
      module_name: fsc_orchestration.defs.scheduler.definitions
  - python_module:
      location_name: dbt
      module_name: fsc_orchestration.defs.dbt.definitions
